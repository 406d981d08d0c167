#include <fmt/core.h>

#include "apps/decode/decoder.hpp"
#include "apps/decode/summary.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "base/text.hpp"
#include "tss/key_file.hpp"

namespace spindrift::apps {
namespace {

Json to_json(const std::vector<wire::ListedField>& listed) {
    Json fields;
    for (const auto& [name, value, is_signed] : listed) {
        fields.set(name, is_signed ? Json{static_cast<std::int64_t>(value)} : Json{value});
    }
    return fields;
}

Json to_json(const Decoded& decoded, const CapturedFrame& frame) {
    Json line;
    if (!decoded.error.empty()) return line.set("error", decoded.error);
    line.set("fields", to_json(decoded.fields()));
    if (decoded.local) {
        Json messages = Json::array();
        for (const auto& message : wire::list_messages(*decoded.local)) messages.push(to_json(message));
        line.set("messages", std::move(messages));
    }
    return line.set("time_ns", frame.time.count())
        .set("source", decoded.source())
        .set("destination", decoded.destination())
        .set("frame_bytes", frame.bytes.size())
        .set("payload_bytes", decoded.payload_size())
        .set("trimmed", decoded.envelope.trimmed());
}

void print_fields(const std::vector<wire::ListedField>& listed) {
    for (const auto& [name, value, is_signed] : listed) {
        if (is_signed || value < 10) {
            fmt::print("{:8}{:28} {}\n", "", name, static_cast<std::int64_t>(value));
        } else {
            fmt::print("{:8}{:28} {} ({:#x})\n", "", name, value, value);
        }
    }
}

class Decode final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("FILE", path_, "FILE", "A pcap or pcapng file, or - for standard input");
        flags.toggle("--fields", all_fields_, "Print every field of each frame");
        flags.text("--key-file", key_file_, "FILE", "Decrypt with the keys in this file");
        const auto read_crc = [this](const std::string& text) {
            format_.protection = parse_switch(text) ? wire::Protection::crc : wire::Protection::none;
        };
        flags.custom("--crc", "on|off", read_crc, "Whether packets end in a CRC").default_text = "on";
        flags.count("--udp-port", format_.udp_port, 1, 65535, "UET's UDP destination port");
        flags.count("--ip-protocol", format_.ip_protocol, 0, 255, "The protocol number of UET directly over IP");
        flags.count("--trimmed-dscp", format_.trimmed_dscp, 0, 63, "The DSCP of a trimmed packet");
        flags.count("--trimmed-last-hop-dscp", format_.trimmed_last_hop_dscp, 0, 63,
                    "The DSCP of a packet that the last switch trimmed");
    }

    int run(const Invocation& invocation) override {
        Decoder decoder{format_, key_file_.empty() ? nullptr : tss::read_key_file(key_file_)};
        CaptureFile file{path_};
        while (const auto frame = file.next()) {
            const Decoded decoded = decoder.decode(*frame);
            if (frames_++ == 0) start_ = frame->time;
            if (decoded.error.empty()) ++valid_;
            invocation.json ? to_json(decoded, *frame).print() : print(decoded, *frame);
        }
        if (invocation.json) return kExitSuccess;
        fmt::print("Frames: {}, valid: {}\n", frames_, valid_);
        if (frames_ != 0 && valid_ == 0)
            fmt::print("If this is UET, set --udp-port, --ip-protocol, --crc or --key-file to match.\n");
        return kExitSuccess;
    }

private:
    void print(const Decoded& decoded, const CapturedFrame& frame) const {
        fmt::print("{:6} {:12.9f}  ", frames_, std::chrono::duration<double>{frame.time - start_}.count());
        if (!decoded.error.empty()) {
            fmt::print("{}\n", decoded.error);
            return;
        }
        fmt::print("{} > {}  {}\n", decoded.source(), decoded.destination(), summarise(decoded));
        if (!all_fields_) return;
        print_fields(decoded.fields());
        if (!decoded.local) return;
        std::size_t number = 0;
        for (const auto& message : wire::list_messages(*decoded.local)) {
            fmt::print("{:6}message {}\n", "", ++number);
            print_fields(message);
        }
    }

    std::string path_;
    std::string key_file_;
    bool all_fields_ = false;
    wire::Format format_;
    std::uint64_t frames_ = 0;
    std::uint64_t valid_ = 0;
    std::chrono::nanoseconds start_{};
};

}  // namespace

std::unique_ptr<Command> make_decode() { return std::make_unique<Decode>(); }

}  // namespace spindrift::apps
