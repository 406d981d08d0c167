#include <fmt/core.h>
#include <prometheus/exposer.h>
#include <prometheus/text_serializer.h>

#include <thread>

#include "apps/frame/interrupt.hpp"
#include "apps/frame/readable.hpp"
#include "apps/monitor/metrics.hpp"
#include "base/address.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

struct Listener {
    std::string host = "127.0.0.1";
    std::uint64_t port = 9479;

    // PORT, ADDRESS:PORT or [ADDRESS]:PORT.
    static Listener parse(std::string_view text) {
        const std::size_t colon = text.rfind(':');
        Listener listener{.port = parse_count(text.substr(colon + 1), 0, UINT16_MAX)};
        if (colon == std::string_view::npos || lower_case(text.substr(0, colon)) == "localhost") return listener;
        std::string_view host = text.substr(0, colon);
        const bool bracketed = host.starts_with('[') && host.ends_with(']');
        if (bracketed) host = host.substr(1, host.size() - 2);
        const std::optional<IpAddress> address = IpAddress::parse(host);
        if (!address || address->is_v4() == bracketed) {
            throw InputError{fmt::format("'{}' is not a port or an address such as 9479, 0.0.0.0:9479 or [::1]:9479",
                                         printable(text))};
        }
        listener.host = bracketed ? fmt::format("[{}]", address->to_string()) : address->to_string();
        return listener;
    }
    std::string to_string() const { return fmt::format("{}:{}", host, port); }
};

// Has read everything and hung up before the first byte goes to the scraper, so a slow scraper holds nothing.
class Collector final : public prometheus::Collectable {
public:
    Collector(monitor::Selection selection, std::size_t most_peers)
        : selection_{std::move(selection)}, most_peers_{most_peers} {}

    std::vector<prometheus::MetricFamily> Collect() const override {
        const std::scoped_lock lock{mutex_};
        return monitor::metrics_of(selection_.read({.peers = std::max<std::size_t>(most_peers_, 1), .paths = 0}),
                                   most_peers_);
    }

private:
    monitor::Selection selection_;
    std::size_t most_peers_;
    mutable std::mutex mutex_;
};

class Exporter final : public Command {
public:
    void declare(Flags& flags) override {
        const auto read_listener = [this](const std::string& text) { listener_ = Listener::parse(trimmed(text)); };
        flags.custom("--listen", "[ADDRESS:]PORT", read_listener, "Where to serve /metrics; port 0 takes a free one")
            .default_text = listener_.to_string();
        selection_.declare(flags);
        flags.count("--max-peers", most_peers_, 0, 1024, "How many of the slowest peers get series of their own");
        flags.toggle("--once", once_, "Print the metrics once and exit, for a textfile collector");
    }

    int run(const Invocation& invocation) override {
        const auto collector = std::make_shared<Collector>(selection_, most_peers_);
        if (once_) {
            if (invocation.json)
                throw InputError{"--once prints Prometheus's format. For JSON, use `spindrift top --json`."};
            fmt::print("{}", prometheus::TextSerializer{}.Serialize(collector->Collect()));
            return kExitSuccess;
        }

        catch_interrupts();
        const std::unique_ptr<prometheus::Exposer> server = listen();
        server->RegisterCollectable(collector);
        listener_.port = server->GetListeningPorts().at(0);
        const std::string url = fmt::format("http://{}/metrics", listener_.to_string());
        invocation.json ? Json{}.set("url", url).print() : fmt::print("Serving {}\n", url);
        std::fflush(stdout);
        while (!interrupted()) std::this_thread::sleep_for(100ms);
        return kExitSuccess;
    }

private:
    // Each slow scraper takes up one thread, until its time runs out.
    std::unique_ptr<prometheus::Exposer> listen() const {
        try {
            return std::make_unique<prometheus::Exposer>(std::vector<std::string>{
                "listening_ports", listener_.to_string(), "num_threads", "16", "request_timeout_ms", "5000"});
        } catch (const std::exception&) {
            throw InputError{
                fmt::format("--listen: {} is in use, or is not this host's. Choose another.", listener_.to_string())};
        }
    }

    Listener listener_;
    monitor::Selection selection_;
    std::size_t most_peers_ = 32;
    bool once_ = false;
};

}  // namespace

std::unique_ptr<Command> make_exporter() { return std::make_unique<Exporter>(); }

}  // namespace spindrift::apps
