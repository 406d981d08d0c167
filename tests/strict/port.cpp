#include "port.hpp"

#include <algorithm>
#include <utility>

namespace strict {
namespace {

constexpr size_t ip_at = 14, source_at = 26, pds_at = 38, shortest_frame = 60;
constexpr uint8_t protocol = 253, control_dscp = 46;
constexpr uint16_t ipv4 = 0x0800, arp = 0x0806;

uint16_t ip_checksum(View frame) {
    uint64_t sum = 0;
    for (size_t at = ip_at; at < ip_at + 20; at += 2) sum += load(frame, at, 2);
    sum = (sum & 0xFFFF) + (sum >> 16);
    return static_cast<uint16_t>(~(sum + (sum >> 16)));
}

}  // namespace

Port::Port(const Options& options, Log& log) : address_(options.address), log_(log) {
    if (options.tss) tss_.emplace(*options.tss);
}

void Port::send(const Address& to, const Packet& packet) {
    Bytes covered;
    append(covered, address_.ip, 4);
    append(covered, to.ip, 4);
    append(covered, uint32_t{packet.entropy} << 16, 4);
    const Bytes body = encode(packet);
    // The reference takes the domain from the PDC, so a NACK without one leaves in clear.
    if (tss_ && (packet.pds.type != Type::nack || packet.pds.spdcid != 0)) {
        tss_->seal(covered, body);
    } else {
        covered.insert(covered.end(), body.begin(), body.end());
        append(covered, crc32c(covered), 4);
    }

    Bytes frame;
    append(frame, load(to.mac, 0, 6), 6);
    append(frame, load(address_.mac, 0, 6), 6);
    append(frame, ipv4, 2);
    append(frame, 0x4500 | (packet.pds.type >= Type::ack ? control_dscp << 2 : 0), 2);
    append(frame, source_at - ip_at + covered.size(), 2);
    append(frame, 0x4000, 4);  // Identification 0, DF
    append(frame, 64 << 24 | protocol << 16, 4);
    frame.insert(frame.end(), covered.begin(), covered.end());
    const uint16_t checksum = ip_checksum(frame);
    frame[ip_at + 10] = static_cast<uint8_t>(checksum >> 8);
    frame[ip_at + 11] = static_cast<uint8_t>(checksum);
    frame.resize(std::max(frame.size(), shortest_frame));
    frames_.push_back(std::move(frame));
}

std::string Port::check_ip(View frame) const {
    if (frame.size() <= pds_at) return "a frame is cut short";
    if (load(frame, 12, 2) != ipv4) return "not untagged IPv4";
    if (frame[ip_at] != 0x45 || (load(frame, ip_at + 6, 2) & 0x3FFF) != 0) return "IPv4 options or a fragment";
    if (ip_checksum(frame) != 0) return "bad IPv4 checksum";
    if (frame[ip_at + 9] != protocol) return "IP protocol " + std::to_string(frame[ip_at + 9]);
    if (load(frame, 0, 6) != load(address_.mac, 0, 6)) return "for another MAC address";
    if (load(frame, source_at + 4, 4) != address_.ip) return "for another IP address";
    const size_t end = ip_at + load(frame, ip_at + 2, 2);
    return end > frame.size() || end < pds_at + 8 ? "bad IPv4 length" : "";
}

std::string Port::unwrap(View covered, Packet& packet) {
    constexpr size_t body_at = pds_at - source_at;
    packet.entropy = static_cast<uint16_t>(load(covered, 8, 2));
    if (static_cast<Type>(covered[body_at] >> 3) == Type::tss) {
        if (!tss_) return "TSS without a domain";
        Bytes plaintext;
        const std::string fault = tss_->open(covered, plaintext);
        return fault.empty() ? decode(plaintext, packet) : fault;
    }
    const View checked = covered.first(covered.size() - 4);
    if (crc32c(checked) != load(covered, checked.size(), 4)) return "bad CRC";
    std::string fault = decode(checked.subspan(body_at), packet);
    // The reference goes on to serve it.
    if (tss_ && packet.pds.type != Type::nack) ++log_.violations["cleartext in a secure domain"];
    return fault;
}

std::optional<Arrival> Port::receive(View frame) {
    if (frame.size() >= ip_at && load(frame, 12, 2) == arp) {
        ++log_.events["ARP"];
        return {};
    }
    Arrival arrival;
    std::string fault = check_ip(frame);
    if (fault.empty())
        fault = unwrap(frame.first(ip_at + load(frame, ip_at + 2, 2)).subspan(source_at), arrival.packet);
    if (!fault.empty()) {
        ++log_.violations[fault];
        return {};
    }
    std::copy_n(frame.begin() + 6, 6, arrival.from.mac.begin());
    arrival.from.ip = static_cast<uint32_t>(load(frame, source_at, 4));
    return arrival;
}

std::vector<Bytes> Port::take_frames() { return std::exchange(frames_, {}); }

}  // namespace strict
