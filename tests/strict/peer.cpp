#include "peer.hpp"

#include <algorithm>
#include <utility>

namespace strict {

void Peer::set_time(Time now) {
    pds_.set_time(now);
    initiator_.set_time(now);
    target_.set_time(now);
}

uint64_t Peer::post(Operation operation, Time now) {
    set_time(now);
    initiator_.post(++last_id_, std::move(operation));
    advance(now);
    return last_id_;
}

uint64_t Peer::post_receive(const Receive& receive, Time now) {
    set_time(now);
    target_.post_receive(++last_id_, receive);
    advance(now);
    return last_id_;
}

std::vector<Completion> Peer::take_completions() { return std::exchange(completions_, {}); }

void Peer::close(uint32_t ip, Time now) {
    pds_.close(ip, true);
    advance(now);
}

void Peer::request_close(uint32_t ip, Time now) {
    pds_.close(ip, false);
    advance(now);
}

void Peer::receive(View frame, Time now) {
    set_time(now);
    if (const std::optional<Arrival> arrival = port_.receive(frame)) pds_.receive(*arrival);
    advance(now);
}

void Peer::advance(Time now) {
    set_time(now);
    target_.advance();
    initiator_.advance();
    pds_.advance();
}

Time Peer::next_timer() const { return std::min({pds_.next_timer(), initiator_.next_timer(), target_.next_timer()}); }

Reply Peer::deliver(uint16_t pdc, const Address& from, const Packet& packet) {
    return packet.pds.next == Next::request ? target_.serve(pdc, from, packet)
                                            : initiator_.receive_read_data(pdc, packet);
}

void Peer::settle(uint64_t message, const Packet& sent, const Packet* answer) {
    initiator_.settle(message, sent, answer);
}

void Peer::closed(uint16_t pdc, const std::string& why) {
    initiator_.closed(pdc, why);
    target_.closed(pdc, why);
}

}  // namespace strict
