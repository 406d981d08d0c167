#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "base/close_on_fork.hpp"
#include "base/descriptor.hpp"
#include "shm/greeting.hpp"

// The abstract Unix sockets on which endpoints meet. No call blocks, and each sets errno when it fails.
namespace spindrift::shm {

using Socket = CloseOnForkDescriptor;

inline constexpr std::size_t kMaxScope = 40;

Socket listen_at(std::string_view scope, const Address& address);
Socket connect_to(std::string_view scope, const Address& address);
Socket accept_from(const Socket& listener);

// Nothing if this user namespace shows strangers under the same number.
std::optional<uid_t> own_user();
bool peer_is(const Socket& socket, std::optional<uid_t> user);

// Sockets start by refusing descriptors, where the kernel can: closing one that a stranger sent may block.
void allow_descriptors(const Socket& socket, bool allow);

bool send_message(const Socket& socket, Bytes message, int file = -1);
// The message's whole length, 0 after a hang-up, or -1. EMFILE means that a descriptor came and found no room.
ssize_t receive_message(const Socket& socket, MutableBytes into, Descriptor& file);

}  // namespace spindrift::shm
