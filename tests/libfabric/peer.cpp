// The other process of a test: `peer SERVICE` does what messages to that service on this host tell it.
#include <array>
#include <cstdio>
#include <thread>

#include "tests/libfabric/rank.hpp"

using namespace spindrift::testing;

namespace {

void flood(const Rank& self, fi_addr_t caller, std::uint64_t count) {
    std::vector<std::string> messages;
    for (unsigned i = 0; i < count; ++i) messages.push_back(pattern(kFloodBytes, i));
    for (const std::string& message : messages) {
        must(retry([&] {
            return fi_tsend(self.endpoint.get(), message.data(), kFloodBytes, nullptr, caller, kFlood, nullptr);
        }));
    }
    std::puts("posted");
    for (unsigned i = 0; i < count; ++i) must(-self.next().err);
    std::puts("flooded");
}

}  // namespace

int main(int count, char** arguments) {
    if (count != 2) return 2;
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const Info hints = hints_for(FI_TAGGED | FI_RMA);
    hints->domain_attr->mr_mode = 0;
    const Rank self{ask(hints, nullptr, arguments[1], FI_SOURCE)};
    char byte = 0;
    const Owned<fid_mr> region = self.expose(&byte, 1, FI_REMOTE_READ | FI_REMOTE_WRITE, kPeerKey);
    std::array<std::uint64_t, 2048> words{};
    const Owned<fid_mr> second = self.expose(&words, sizeof words, FI_REMOTE_READ | FI_REMOTE_WRITE, kPeerWordsKey);
    for (const char each : self.name()) std::printf("%d ", each);
    std::puts("ready");
    std::string buffer(1 << 20, 0);
    for (fi_addr_t caller = FI_ADDR_NOTAVAIL;;) {
        must(fi_trecv(self.endpoint.get(), buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, 0, ~0ULL, nullptr));
        const fi_cq_err_entry command = self.next();
        const auto answer = [&](const std::string& bytes) {
            must(fi_tsend(self.endpoint.get(), bytes.data(), bytes.size(), nullptr, caller, command.tag, nullptr));
            must(-self.next().err);
        };
        switch (command.tag) {
            case kHello:
                caller = self.add(buffer);
                answer(self.name());
                break;
            case kEcho: answer(buffer.substr(0, command.len)); break;
            case kCompute: std::this_thread::sleep_for(std::chrono::milliseconds{command.data}); break;
            case kFlood: flood(self, caller, command.data); break;
            case kPrint: std::puts(buffer.substr(0, command.len).c_str()); break;
            case kExit: must(fi_tinject(self.endpoint.get(), "", 0, caller, kExit)); std::exit(0);
            default: return 0;
        }
    }
}
