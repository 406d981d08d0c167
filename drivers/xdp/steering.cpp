#include "drivers/xdp/steering.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <linux/if_link.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cc/ebpf/libbpf_log.hpp"

namespace spindrift::xdp {
namespace {

alignas(8) constexpr unsigned char kObject[] = {
#include "drivers/xdp/steer.bpf.inc"
};

}  // namespace

Steering::Steering(const drivers::Interface& interface, const steering_rule& rule, std::uint32_t queues, Mode mode,
                   bool may_be_multi_buffer)
    : interface_{interface.name()},
      index_{static_cast<int>(if_nametoindex(interface_.c_str()))},
      object_{nullptr, bpf_object__close} {
    const auto load_plain = [&] { check(load(rule, queues, false), "load the steering program for"); };
    load_plain();
    int error = attach(mode != Mode::generic);
    const auto taken = [&] { return error == EBUSY || error == EEXIST; };
    if (error != 0 && !taken() && mode != Mode::generic && may_be_multi_buffer) {
        multi_buffer_ = load(rule, queues, true) == 0 && attach(true) == 0;  // from Linux 5.18
        if (multi_buffer_) return;
        load_plain();
    }
    if (error != 0 && !taken() && mode == Mode::automatic) {
        log_warning(
            fmt::format("{0} refuses native XDP ({1}), so the slower generic mode is used. Try a smaller "
                        "MTU, or accept it with port af_xdp:{0}:generic",
                        interface_, error_text(error)));
        error = attach(false);
    }
    if (taken()) {
        throw InputError{
            fmt::format("interface {0} is in use by another XDP program, which `ip link show {0}` names: "
                        "stop its owner, or choose port af_packet:{0}",
                        interface_)};
    }
    errno = error;
    check(-error, "attach the steering program to");
}

int Steering::load(const steering_rule& rule, std::uint32_t queues, bool multi_buffer) {
    const cc::ebpf::LibbpfLog keeps_libbpf_off_standard_error;
    object_.reset(bpf_object__open_mem(kObject, sizeof kObject, nullptr));
    check(object_ ? 0 : -1, "read the steering program for");
    check(bpf_map__set_initial_value(bpf_object__find_map_by_name(object_.get(), ".rodata"), &rule, sizeof rule),
          "configure the steering program for");
    check(bpf_map__set_max_entries(bpf_object__find_map_by_name(object_.get(), "sockets"), queues),
          "configure the steering program for");
    if (multi_buffer) bpf_program__set_flags(bpf_object__next_program(object_.get(), nullptr), BPF_F_XDP_HAS_FRAGS);
    return bpf_object__load(object_.get());
}

void Steering::check(int result, const char* action) const {
    if (result >= 0) return;
    const char* const fix = errno == EPERM ? "It needs CAP_BPF outside any user namespace; port af_packet does not"
                            : errno == ERANGE
                                ? "Lower its MTU, or ask for generic XDP"
                                : "Port af_xdp needs Linux 5.9 or later, and for native XDP a driver that has it";
    throw InputError{fmt::format("cannot {} {}: {}. {}", action, interface_, error_text(), fix)};
}

// Gives zero, or an errno.
int Steering::attach(bool native) {
    bpf_link_create_opts options{};
    options.sz = sizeof options;
    options.flags = native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
    const int program = bpf_program__fd(bpf_object__next_program(object_.get(), nullptr));
    link_ = CloseOnForkDescriptor{[&] { return bpf_link_create(program, index_, BPF_XDP, &options); }};
    if (!link_) return errno;
    native_ = native;
    return 0;
}

void Steering::direct(std::uint32_t queue, int xdp_socket) {
    check(bpf_map_update_elem(bpf_object__find_map_fd_by_name(object_.get(), "sockets"), &queue, &xdp_socket, BPF_ANY),
          "steer a queue of");
}

}  // namespace spindrift::xdp
