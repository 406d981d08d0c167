#pragma once

#include <memory>

#include "base/close_on_fork.hpp"
#include "drivers/interface.hpp"
#include "drivers/xdp/rule.h"

struct bpf_object;

namespace spindrift::xdp {

// The steering program, attached to an interface. A BPF link holds it there, so the kernel removes it when this object
// goes or the process dies, however it dies. Calls throw InputError.
class Steering {
public:
    enum class Mode : std::uint8_t { automatic, native, generic };

    Steering(const drivers::Interface& interface, const steering_rule& rule, std::uint32_t queues, Mode mode);

    bool native() const { return native_; }
    void direct(std::uint32_t queue, int xdp_socket);
    // A packet socket that gets copies of the kernel's ARP, neighbour discovery and "too big" messages.
    CloseOnForkDescriptor open_listener() const;

private:
    void load(const steering_rule& rule, std::uint32_t queues);
    void check(int result, const char* action) const;
    int program(const char* name) const;
    int attach(bool native);

    std::string interface_;
    int index_;
    bool all_multicast_;
    std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
    CloseOnForkDescriptor link_;
    bool native_ = false;
};

}  // namespace spindrift::xdp
