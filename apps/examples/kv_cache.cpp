// A KV cache as a service. Workers join it, extend the keys and values of a prompt token by token, and may die at any
// moment. The next worker for that prompt goes on from the last token that arrived whole.
//
//   kv_cache serve                        prints its address, and serves until it is signalled
//   kv_cache work ADDRESS PROMPT TOKENS   brings prompt number PROMPT to that many tokens
#include <poll.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <spindrift/spindrift.hpp>
#include <thread>

namespace {

using namespace std::chrono_literals;
namespace op = spindrift::op;

constexpr std::size_t kPrompts = 8;
constexpr std::size_t kMostTokens = 1024;
constexpr std::size_t kTokenBytes = 2048;

struct Prompt {
    std::vector<std::byte> keys = std::vector<std::byte>(kMostTokens * kTokenBytes);
    std::vector<std::byte> values = keys;
    uint64_t tokens = 0;
};

// The answer to a worker that has sent the number of its prompt.
struct Lease {
    spindrift::RegionHandle keys;
    spindrift::RegionHandle values;
    uint64_t tokens;
};

template <typename T>
std::span<std::byte> bytes_of(T& object) {
    return std::as_writable_bytes(std::span{&object, 1});
}

void check(int status) {
    if (status != SPINDRIFT_OK) throw std::runtime_error{spindrift_status_text(spindrift::Status(status))};
}

spindrift::Endpoint open_endpoint() { return spindrift::Node{{{"port", "udp"}}}.open_endpoint(); }

class Server {
public:
    void run(int signals) {
        std::cout << endpoint_.address() << std::endl;
        check(endpoint_.post(op::receive_message(bytes_of(wanted_))));
        std::array<pollfd, 2> sources{{{endpoint_.descriptor(), POLLIN, 0}, {signals, POLLIN, 0}}};
        while (sources[1].revents == 0) {
            for (spindrift::Completion done{}; endpoint_.poll({&done, 1}) != 0;) take(done);
            poll(sources.data(), sources.size(), -1);
        }
        std::cerr << endpoint_.counters().at("operations_completed") << " operations completed\n";
    }

private:
    // Each worker gets regions of its own, so that nothing of its can land once they are revoked.
    struct Worker {
        uint64_t prompt;
        spindrift::Region keys;
        spindrift::Region values;
    };

    void take(const spindrift::Completion& done) {
        if (done.verb == SPINDRIFT_MESSAGE_RECEIVE) {
            if (done.status == SPINDRIFT_OK && done.length == sizeof wanted_ && wanted_ < kPrompts)
                admit(done.peer, wanted_);
            return check(endpoint_.post(op::receive_message(bytes_of(wanted_))));
        }
        // The context of a notification is its region's key, and we give the other operations the same one.
        const auto found = workers_.find(done.peer);
        if (found == workers_.end() || found->second.keys.key() != done.context) return;
        if (done.status != SPINDRIFT_OK) {
            dismiss(done.peer, spindrift::status_text(done));
        } else if (done.verb == SPINDRIFT_NOTIFICATION) {
            prompts_.at(found->second.prompt).tokens = std::min<uint64_t>(done.value, kMostTokens);
        }
    }

    void admit(spindrift::Peer peer, uint64_t number) {
        if (const auto earlier = workers_.extract(peer)) endpoint_.cancel(earlier.mapped().keys.key());
        const auto rival = std::ranges::find(workers_, number, [](const auto& each) { return each.second.prompt; });
        if (rival != workers_.end()) dismiss(rival->first, "another has taken over");

        Prompt& prompt = prompts_.at(number);
        const Worker& worker =
            workers_[peer] = {number, endpoint_.expose(prompt.keys), endpoint_.expose(prompt.values)};
        Lease lease{worker.keys.handle(), worker.values.handle(), prompt.tokens};
        std::array ops{op::watch_peer(peer), op::send_message(peer, bytes_of(lease))};
        ops[0].context = ops[1].context = worker.keys.key();
        ops[1].flags = SPINDRIFT_INJECT;  // which copies the lease
        std::cerr << "prompt " << number << ": a worker joined at token " << prompt.tokens << '\n';
        if (endpoint_.post(ops) != ops.size()) dismiss(peer, "the server is full");
    }

    void dismiss(spindrift::Peer peer, const std::string& why) {
        std::cerr << "prompt " + std::to_string(workers_.at(peer).prompt) + ": its worker left: " + why + '\n';
        workers_.erase(peer);
        spindrift_peer_remove(endpoint_.get(), peer);
    }

    std::array<Prompt, kPrompts> prompts_;
    uint64_t wanted_ = 0;
    spindrift::Endpoint endpoint_ = open_endpoint();
    std::map<spindrift::Peer, Worker> workers_;
};

void serve() {
    sigset_t stop{};
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);  // before the node starts threads, which inherit the mask
    Server{}.run(signalfd(-1, &stop, SFD_CLOEXEC));
}

// Stands in for a model.
Prompt compute(uint64_t number) {
    Prompt prompt;
    for (std::size_t token = 0; token < kMostTokens; ++token) {
        std::fill_n(&prompt.keys[token * kTokenBytes], kTokenBytes, static_cast<std::byte>(number + token));
        std::fill_n(&prompt.values[token * kTokenBytes], kTokenBytes, static_cast<std::byte>(~(number + token)));
    }
    return prompt;
}

void work(const std::string& address, uint64_t number, uint64_t tokens) {
    if (number >= kPrompts || tokens > kMostTokens)
        throw std::runtime_error{"give a prompt below 8, and at most 1024 tokens"};
    Prompt computed = compute(number);
    Prompt cached;
    Lease lease{};
    std::array<spindrift_keyed_piece, 2> pieces{};
    spindrift::Endpoint endpoint = open_endpoint();
    const auto await_one = [&] { check(endpoint.wait().value_or(spindrift::Completion{}).status); };
    const auto complete = [&](const spindrift::Op& op) {
        check(endpoint.post(op));
        await_one();
    };

    const spindrift::Peer server = endpoint.add_peer(address);
    check(endpoint.post(op::watch_peer(server)));  // so that no wait outlasts the server
    check(endpoint.post(op::receive_message(bytes_of(lease))));
    complete(op::send_message(server, bytes_of(number)));
    await_one();
    const spindrift::Remote keys = endpoint.import_region(lease.keys);
    const spindrift::Remote values = endpoint.import_region(lease.values);

    // One request covers both regions.
    const auto transfer = [&](spindrift_verb verb, Prompt& local, uint64_t first, uint64_t end) {
        const uint64_t offset = first * kTokenBytes;
        const uint64_t length = (end - first) * kTokenBytes;
        pieces = {
            {{&local.keys[offset], length, offset, keys.key}, {&local.values[offset], length, offset, values.key}}};
        spindrift::Op op = op::keyed(verb, keys, pieces);
        op.value = end;
        complete(op);
    };
    const uint64_t hit = std::min(lease.tokens, tokens);
    if (hit > 0) transfer(SPINDRIFT_READ, cached, 0, hit);
    const auto size = static_cast<std::ptrdiff_t>(hit * kTokenBytes);
    if (!std::equal(cached.keys.begin(), cached.keys.begin() + size, computed.keys.begin()) ||
        !std::equal(cached.values.begin(), cached.values.begin() + size, computed.values.begin()))
        throw std::runtime_error{"the cache holds wrong bytes"};
    std::cout << hit << " tokens came from the cache" << std::endl;

    for (uint64_t token = hit; token < tokens; ++token) {
        std::this_thread::sleep_for(10ms);
        transfer(SPINDRIFT_WRITE_NOTIFY, computed, token, token + 1);
        if ((token + 1) % 20 == 0 || token + 1 == tokens) std::cout << token + 1 << " tokens are stored" << std::endl;
    }
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    if (words.size() == 1 && words[0] == "serve") {
        serve();
    } else if (words.size() == 4 && words[0] == "work") {
        work(words[1], std::strtoull(words[2].c_str(), nullptr, 10), std::strtoull(words[3].c_str(), nullptr, 10));
    } else {
        std::cerr << "Usage: kv_cache serve | kv_cache work ADDRESS PROMPT TOKENS\n";
        return 2;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
