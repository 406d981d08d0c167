#include "benchmarks/peers/driver.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "apps/frame/json.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::bench {
namespace {

using namespace std::chrono_literals;
using apps::Json;
using apps::Operation;

constexpr auto kLongestWait = 30s;
constexpr std::size_t kMarkedBytes = 8;

std::byte mark_of(const Order& order) { return order.serves ? std::byte{0x5e} : std::byte{0xc1}; }

Json to_json(Bytes bytes) {
    Json list = Json::array();
    for (const std::byte each : bytes) list.push(std::to_integer<unsigned>(each));
    return list;
}

std::vector<std::byte> bytes_in(const Json& list) {
    std::vector<std::byte> bytes;
    for (const Json& each : list.items()) bytes.push_back(static_cast<std::byte>(each.count()));
    return bytes;
}

Order parse(std::span<char*> words) {
    if (words.size() < 6 || words.size() > 7) {
        throw InputError{"the arguments are: serve|measure FOLDER write|read|fetch-add SIZE DEPTH SECONDS [PROVIDER]"};
    }
    constexpr std::array<std::string_view, 2> kRoles{"serve", "measure"};
    const auto operation = parse_choice(words[2], std::span{apps::kOperationNames}.first(3));
    return {.serves = parse_choice(words[0], kRoles) == 0,
            .folder = words[1],
            .work = {.operation = static_cast<Operation>(operation),
                     .size = parse_size(words[3], apps::Work::kMaxSize),
                     .depth = static_cast<std::uint32_t>(parse_count(words[4], 1, apps::Work::kMaxDepth))},
            .duration = Duration{static_cast<std::int64_t>(parse_number(words[5], 0.001, 3600) * 1e9)},
            .provider = words.size() > 6 ? words[6] : ""};
}

}  // namespace

int driver_main(std::span<char*> arguments, void (*run)(const Order&)) {
    try {
        const Order order = parse(arguments);
        apps::catch_interrupts();
        run(order);
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
}

Card exchange(const Order& order, const Card& own) {
    const std::string ours = order.folder + (order.serves ? "/server" : "/client");
    const std::string theirs = order.folder + (order.serves ? "/client" : "/server");
    std::ofstream{ours + ".part"}
        << Json{}.set("address", to_json(own.address)).set("key", to_json(own.key)).set("base", own.base).dump();
    std::filesystem::rename(ours + ".part", ours);

    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (!std::filesystem::exists(theirs)) {
        if (apps::interrupted() || std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error{"the other end did not start"};
        }
        std::this_thread::sleep_for(1ms);
    }
    std::string line;
    std::getline(std::ifstream{theirs}, line);
    const Json card = Json::parse(line);
    return {bytes_in(card["address"]), bytes_in(card["key"]), card["base"].count()};
}

void mark(const Order& order, MutableBytes memory) { std::ranges::fill(memory, mark_of(order)); }

void require_data_moved(const Order& order, Bytes memory) {
    const bool receives = order.serves != (order.work.operation == Operation::read);
    if (receives && std::ranges::count(memory.first(kMarkedBytes), mark_of(order)) == kMarkedBytes) {
        throw std::runtime_error{"no data arrived"};
    }
}

void print_result(const Order& order, const apps::Tally& tally) {
    if (!tally.clean()) throw std::runtime_error{tally.first_error};
    if (tally.count() == 0) throw std::runtime_error{"no operation was accepted"};
    const Histogram& latency = tally.latency;
    Json json;
    json.set("count", tally.count()).set("ops_per_s", tally.per_second());
    json.set("gbit_per_s", tally.per_second() * static_cast<double>(order.work.size) * 8e-9);
    json.set("started_at", apps::seconds_in(tally.started_at.time_since_epoch()));
    json.set("seconds", apps::seconds_in(tally.elapsed));
    json.set("latency_ns", Json{}
                               .set("p50", latency.percentile(0.5))
                               .set("p99", latency.percentile(0.99))
                               .set("p999", latency.percentile(0.999)));
    json.print();
}

}  // namespace spindrift::bench
