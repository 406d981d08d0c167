#include <gtest/gtest.h>

#include <list>
#include <map>

#include "base/fifo.hpp"
#include "base/hash_index.hpp"
#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/random.hpp"
#include "base/timers.hpp"

// Each container runs random operations beside a slow and obvious one.
namespace spindrift {
namespace {

constexpr int kSteps = 20'000;
constexpr std::uint32_t kItems = 40;

struct Item {
    Link<Item> link;
    Timer timer;
    Item* next_in_bucket = nullptr;
};

struct Containers : testing::Test {
    Item& any() { return items[random.below(kItems)]; }

    Random random{1};
    std::array<Item, kItems> items{};
};

TEST_F(Containers, ListKeepsOrder) {
    List<Item, &Item::link> list;
    std::list<Item*> oracle;
    for (int step = 0; step < kSteps; ++step) {
        Item& item = any();
        if (item.link.linked()) {
            list.remove(item);
            oracle.remove(&item);
        } else if (random.chance(0.5)) {
            list.push_back(item);
            oracle.push_back(&item);
        } else {
            list.push_front(item);
            oracle.push_front(&item);
            list.rotate();
            oracle.splice(oracle.end(), oracle, oracle.begin());
            list.rotate();
            oracle.splice(oracle.end(), oracle, oracle.begin());
        }
        if (random.chance(0.05)) {
            list.pop_front(random.below(static_cast<std::uint32_t>(oracle.size() + 1)), [&](const Item& popped) {
                EXPECT_EQ(&popped, oracle.front());
                EXPECT_FALSE(popped.link.linked());
                oracle.pop_front();
            });
        }
        ASSERT_EQ(list.back(), oracle.empty() ? nullptr : oracle.back());
        std::list<Item*> walked;
        for (Item* each = list.front(); each != nullptr; each = each->link.next) walked.push_back(each);
        ASSERT_EQ(walked, oracle);
    }
}

TEST_F(Containers, TimersFireAtTheEarliestDeadlineAsked) {
    Timers<Item, &Item::timer> timers{kItems};
    std::map<Item*, Time> oracle;
    Time now{};
    for (int step = 0; step < kSteps; ++step) {
        Item& item = any();
        const Time deadline = now + Duration{1 + random.below(200)};
        if (random.chance(0.2)) {
            timers.disarm(item);
            oracle.erase(&item);
        } else {
            timers.arm_by(item, deadline);
            oracle[&item] = std::min(oracle.emplace(&item, deadline).first->second, deadline);
        }
        timers.expire(now += Duration{random.below(4)}, [&](Item& fired, Time due) {
            EXPECT_LE(due, now);
            EXPECT_EQ(oracle.extract(&fired).mapped(), due);
        });
        Time earliest = kNever;
        for (const auto& [owner, due] : oracle) earliest = std::min(earliest, due);
        ASSERT_EQ(timers.next(), earliest);
        ASSERT_GT(earliest, now);
    }
}

TEST_F(Containers, HashIndexFindsWhatItHolds) {
    HashIndex<Item, &Item::next_in_bucket> index{8};
    std::map<Item*, bool> held;
    for (int step = 0; step < kSteps; ++step) {
        Item& item = any();
        const std::uint64_t hash = mix_bits(&item - items.data());
        ASSERT_EQ(index.find(hash, [&](const Item& each) { return &each == &item; }) != nullptr, held[&item]);
        held[&item] ? index.remove(hash, item) : index.insert(hash, item);
        held[&item] = !held[&item];
    }
}

TEST_F(Containers, PoolAndFifoKeepTheirBoundsAndValues) {
    Pool<int> pool{16};
    Fifo<int*> fifo{16};
    int oldest = 0;
    for (int step = 0, next = 0; step < kSteps; ++step) {
        if (fifo.empty() || random.chance(0.5)) {
            int* value = pool.acquire(next);
            ASSERT_EQ(value == nullptr, next - oldest == 16);
            if (value == nullptr) continue;
            fifo.push() = value;
            ++next;
        } else {
            const std::uint32_t index = pool.index_of(*fifo.front());
            ASSERT_EQ(*pool.find(index), oldest++);
            pool.release(*fifo.front());
            fifo.pop();
            ASSERT_EQ(pool.find(index), nullptr);
        }
    }
}

}  // namespace
}  // namespace spindrift
