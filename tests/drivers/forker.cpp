// Opens the port that the environment names, and forks two children that never call Spindrift. One exits at once. The
// other lives until it is killed, or for two minutes. The parent closes on SIGINT.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <spindrift/spindrift.hpp>

int main() {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, nullptr);

    spindrift::Node node;
    const spindrift::Endpoint endpoint = node.open_endpoint();
    if (fork() == 0) return 0;
    wait(nullptr);
    if (fork() == 0) {
        std::cout << getpid() << " has been forked\n" << std::flush;
        sleep(120);
        _exit(0);
    }
    int number = 0;
    return sigwait(&interrupt, &number);
}
