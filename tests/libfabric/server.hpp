// The program `peer` as a server, and its client in this process.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <optional>
#include <sstream>

#include "tests/libfabric/rank.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {

// A setting for the domains that this process opens meanwhile, and for a peer.
struct Variable {
    Variable(const char* variable, const char* value) : name{variable}, assignment{name + '=' + value} {
        if (const char* const before = std::getenv(variable)) earlier = before;
        setenv(variable, value, 1);
    }
    Variable(const Variable&) = delete;
    ~Variable() { earlier ? setenv(name.c_str(), earlier->c_str(), 1) : unsetenv(name.c_str()); }

    std::string name;
    std::string assignment;
    std::optional<std::string> earlier;
};

struct Server {
    // `prefix` is variables, and may end in a command that runs the server somewhere.
    explicit Server(const Words& prefix = {}, int number = 0)
        : service{std::to_string(2000 + getpid() % 25'000 * 2 + number)},
          process{Words{"env"} + prefix + Words{build_path("tests/libfabric/peer"), service}} {
        if (!process.await("ready")) throw std::runtime_error{process.wait().err};
    }

    std::string name() const {
        std::istringstream printed{process.output()};
        std::string bytes;
        for (int each = 0; printed >> each;) bytes += static_cast<char>(each);
        return bytes;
    }

    std::string service;
    Process process;
};

// Finds its server by node and service, and is unknown to it until it says hello.
struct Client : Rank {
    explicit Client(const Server& server)
        : Rank{ask(hints_for(FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_SOURCE), "localhost", server.service.c_str())} {
        to_server = add({static_cast<const char*>(info->dest_addr), info->dest_addrlen});
        server_name = call(kHello, name());
        EXPECT_EQ(add(server_name), to_server);
    }

    void tell(PeerCommand command, std::uint64_t data) const {
        must(fi_tinjectdata(endpoint.get(), "", 0, data, to_server, command));
    }

    std::string call(PeerCommand command, const std::string& bytes) const {
        std::string answer(bytes.size(), 0);
        must(fi_trecv(endpoint.get(), answer.data(), answer.size(), nullptr, to_server, command, 0, nullptr));
        must(fi_tsend(endpoint.get(), bytes.data(), bytes.size(), nullptr, to_server, command, nullptr));
        for (int i = 0; i < 2; ++i) must(-next().err);
        return answer;
    }

    fi_addr_t to_server = 0;
    std::string server_name;
};

}  // namespace spindrift::testing
