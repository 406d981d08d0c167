#pragma once

#include "pds/packet_descriptor.hpp"
#include "ses/operation.hpp"
#include "wire/packet.hpp"

// What a target's response means for the operation that it answers.
namespace spindrift::ses {

constexpr bool is_success(wire::ReturnCode code) { return code <= wire::ReturnCode::ok; }
// A status, or a PutOff.
std::uint8_t error_of(wire::ReturnCode code, const Operation& operation);

// Puts any data in its place. Gives the packet's result, which is a success only if the target took all of the message.
wire::ReturnCode take_response(const pds::PacketDescriptor& descriptor, const wire::Packet& ack);
void place_data(const pds::PacketDescriptor& descriptor, Bytes data);
// The same for the data that answers a read or a fetching atomic. `size` is how much there should be.
inline wire::ReturnCode take_data(const pds::PacketDescriptor& descriptor, Bytes data, std::uint32_t size) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    if (data.size() != size) return wire::ReturnCode::undeliverable;
    if (!operation.is_read() && (operation.request.flags & SPINDRIFT_VECTOR) == 0) {
        convert(Towards::host, operation.request, size, data.data(), &operation.fetched);
    } else if (!operation.reported && !data.empty()) {
        place_data(descriptor, data);
    }
    return wire::ReturnCode::ok;
}
// From the answer to a range check.
void take_generation(const pds::PacketDescriptor& descriptor, std::uint32_t generation);

}  // namespace spindrift::ses
