#pragma once

#include <bitset>

#include "base/clock.hpp"
#include "drivers/shared/meeting.hpp"
#include "port/port.hpp"
#include "wire/ip.hpp"

namespace spindrift::shared {

// Holds a device, and carries frames between it and the clients of a shared port. For one thread.
class Owner {
public:
    struct Counters {
        std::uint64_t attachments = 0;
        std::uint64_t sent = 0;            // given to the device
        std::uint64_t delivered = 0;       // to a client, from the device or from another client
        std::uint64_t drop_no_client = 0;  // for a slot that nobody holds, or for none
        std::uint64_t drop_ring_full = 0;  // the client did not keep up
        std::uint64_t drop_refused = 0;    // from a client, and not UET from the port's address
    };

    // Takes the name, and then calls `open` for a device that receives for settings.slots slots. Throws InputError.
    Owner(std::string_view name, const settings::Settings& settings, const std::function<port::LinkEnd()>& open);

    // Gives whether a frame came or went.
    bool turn(Time now);

    // To sleep, wait until one of the descriptors is readable or the time returned has come.
    Time prepare_to_sleep();
    std::array<int, 2> descriptors() const { return {links_->descriptor(), device_->descriptor()}; }  // or negative
    // If not, the device has to be polled from time to time.
    bool device_wakes() const { return device_->descriptor() >= 0 && device_->drained() && !backed_up_; }

    const Meeting& meeting() const { return meeting_; }
    const port::PortInfo& info() const { return info_; }
    const Counters& counters() const { return counters_; }
    const port::Port& device() const { return *device_; }

private:
    static constexpr std::size_t kPeerHashes = 4096;

    struct Client {
        shm::Link* link = nullptr;
        std::bitset<kPeerHashes> peers;  // the hosts to which it has sent
    };

    void follow(const shm::Change& change);
    bool receive(Time now);
    bool transmit(Time now);
    std::optional<IpAddress> accept(Client& client, Bytes frame, port::TxSlot& slot);
    void route(Bytes frame);
    void deliver(Client& client, Bytes frame);
    void deliver_to_senders(const IpAddress& peer, Bytes frame);

    Meeting meeting_;
    shm::Socket lease_;
    Terms terms_;
    port::PortInfo info_;
    std::unique_ptr<port::Port> device_;
    std::optional<shm::Links> links_;  // opened last, so that a client finds either no owner or one that is ready
    std::vector<Client> clients_;      // by slot
    std::size_t next_link_ = 0;
    bool backed_up_ = false;
    Counters counters_;
};

}  // namespace spindrift::shared
