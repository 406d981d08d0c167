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

    // At a large MTU, drivers take only a program that accepts frames in several buffers.
    Steering(const drivers::Interface& interface, const steering_rule& rule, std::uint32_t queues, Mode mode,
             bool may_be_multi_buffer);

    bool native() const { return native_; }
    bool multi_buffer() const { return multi_buffer_; }
    void direct(std::uint32_t queue, int xdp_socket);

private:
    int load(const steering_rule& rule, std::uint32_t queues, bool multi_buffer);
    void check(int result, const char* action) const;
    int attach(bool native);

    std::string interface_;
    int index_;
    std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
    CloseOnForkDescriptor link_;
    bool native_ = false;
    bool multi_buffer_ = false;
};

}  // namespace spindrift::xdp
