#include "shm/socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <fstream>

namespace spindrift::shm {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kPassRights = 83;  // SO_PASSRIGHTS, of Linux 6.16

Socket open_named(std::string_view scope, const Address& address, int (*use)(int, const sockaddr*, socklen_t)) {
    const std::string text =
        "spindrift/" + std::string{scope} + '/' + address.ip.to_string() + '/' + std::to_string(address.endpoint);
    sockaddr_un name{.sun_family = AF_UNIX};
    const std::size_t length =
        offsetof(sockaddr_un, sun_path) + 1 + text.copy(name.sun_path + 1, sizeof name.sun_path - 1);

    Socket socket{[] { return ::socket(AF_UNIX, SOCK_SEQPACKET | kFlags, 0); }};
    if (!socket) return {};
    allow_descriptors(socket, false);
    if (use(socket.get(), reinterpret_cast<const sockaddr*>(&name), static_cast<socklen_t>(length)) != 0) return {};
    return socket;
}

// A message with room for exactly one descriptor.
struct Message {
    Message(const std::byte* data, std::size_t size) : piece{const_cast<std::byte*>(data), size} {}

    iovec piece;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
    msghdr header{.msg_iov = &piece, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Socket listen_at(std::string_view scope, const Address& address) {
    Socket socket = open_named(scope, address, ::bind);
    if (!socket || ::listen(socket.get(), SOMAXCONN) != 0) return {};
    return socket;
}

Socket connect_to(std::string_view scope, const Address& address) { return open_named(scope, address, ::connect); }

Socket accept_from(const Socket& listener) {
    return Socket{[number = listener.get()] { return accept4(number, nullptr, nullptr, kFlags); }};
}

std::optional<uid_t> own_user() {
    // Every user that the namespace does not map appears as this one.
    uid_t overflow = 65534;
    std::ifstream{"/proc/sys/kernel/overflowuid"} >> overflow;
    if (geteuid() != overflow) return geteuid();
    std::uint32_t inside = 0, outside = 0, count = 0;
    std::ifstream{"/proc/self/uid_map"} >> inside >> outside >> count;
    return count == UINT32_MAX ? std::optional{overflow} : std::nullopt;
}

bool peer_is(const Socket& socket, std::optional<uid_t> user) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == user;
}

void allow_descriptors(const Socket& socket, bool allow) {
    const int value = allow;
    setsockopt(socket.get(), SOL_SOCKET, kPassRights, &value, sizeof value);
}

bool send_message(const Socket& socket, Bytes message, int file) {
    Message out{message.data(), message.size()};
    cmsghdr* const rights = CMSG_FIRSTHDR(&out.header);
    rights->cmsg_len = CMSG_LEN(sizeof file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
    if (file < 0) out.header.msg_controllen = 0;
    return sendmsg(socket.get(), &out.header, MSG_NOSIGNAL) >= 0;
}

ssize_t receive_message(const Socket& socket, MutableBytes into, Descriptor& file) {
    Message in{into.data(), into.size()};
    const ssize_t length = recvmsg(socket.get(), &in.header, MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (length < 0) return length;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&in.header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights), sizeof number);
        file = Descriptor{number};
    } else if ((in.header.msg_flags & MSG_CTRUNC) != 0) {
        errno = EMFILE;
        return -1;
    }
    return length;
}

}  // namespace spindrift::shm
