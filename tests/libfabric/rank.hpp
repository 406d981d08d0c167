#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace spindrift::testing {

inline constexpr std::uint32_t kApi = FI_VERSION(1, 17);
inline constexpr int kPatienceMs = 30'000;
// Libfabric 2 warns of these by name.
inline constexpr int kMrBasic = 1;
inline constexpr int kMrScalable = 2;
inline constexpr std::uint64_t kOrderStrict = 0x1ff;

struct FreeInfo {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

struct Close {
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Close>;

// Throws if a call that a test only needs for its set-up fails.
void must(ssize_t result);

// Hints that select Spindrift's provider, from the build tree.
Info hints_for(std::uint64_t caps);
// Null if there is no answer.
Info ask(const Info& hints, const char* node = nullptr, const char* service = nullptr, std::uint64_t flags = 0);

// One endpoint with all that it needs, in a domain of its own.
struct Rank {
    struct Options {
        fi_wait_obj wait = FI_WAIT_UNSPEC;
        std::uint64_t binding = FI_TRANSMIT | FI_RECV;
        std::function<void(Rank&)> before_enabling;
    };
    Rank(Info answer, const Options& options);
    explicit Rank(Info answer) : Rank{std::move(answer), Options{}} {}
    explicit Rank(std::uint64_t caps) : Rank{ask(hints_for(caps))} {}

    std::string name() const;
    fi_addr_t add(const std::string& name) const;
    fi_addr_t add(const Rank& other) const { return add(other.name()); }

    // The next entry, whose `err` is zero for a success. Throws if none comes.
    fi_cq_err_entry next(fi_addr_t* source = nullptr) const;
    bool is_quiet() const;

    void bind_events();
    fid_cntr* open_counter(fi_wait_obj wait = FI_WAIT_UNSPEC);
    Owned<fid_mr> expose(void* memory, std::size_t size, std::uint64_t access, std::uint64_t key = 0) const;

    Info info;
    Owned<fid_fabric> fabric;
    Owned<fid_eq> events;
    Owned<fid_domain> domain;
    Owned<fid_av> addresses;
    Owned<fid_cq> queue;
    std::vector<Owned<fid_cntr>> counters;
    Owned<fid_ep> endpoint;
};

// Repeats a post while the provider pushes back.
ssize_t retry(const std::function<ssize_t()>& post);

std::string pattern(std::size_t size, unsigned seed = 1);

// What tests ask of the program `peer`, as the tag of a message.
enum PeerCommand : std::uint64_t {
    kHello,    // holds the caller's name; the answer is the peer's
    kEcho,     // comes back
    kCompute,  // makes no call for as many milliseconds as its data says
    kFlood,    // sends as many numbered messages of kFloodBytes as its data says
    kPrint,    // writes the message to standard output
    kExit,     // injects a farewell, and exits without closing anything
    kQuit,
};
inline constexpr std::size_t kFloodBytes = 4000;
inline constexpr std::uint64_t kPeerKey = 1;       // of one byte that every peer exposes
inline constexpr std::uint64_t kPeerWordsKey = 2;  // and of 2,048 words

}  // namespace spindrift::testing
