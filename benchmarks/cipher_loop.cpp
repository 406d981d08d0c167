// AES-256-GCM alone, straight from IPsec-MB, on one 4096 B packet that stays in the cache. Each end of a link has a
// core, so the slower of encrypting and decrypting is the most that the cipher allows.
//
//   cipher_loop SECONDS
#include <intel-ipsec-mb.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr std::size_t kPayload = 4096;
constexpr int kPacketsPerClockReading = 64;

// Later versions of the library have a larger schedule under the same name.
struct Schedule {
    gcm_key_data key;
    std::array<std::uint8_t, 1024> room;
};

double gbit_per_second(aes_gcm_enc_dec_t cipher, const gcm_key_data& key, double seconds) {
    using Clock = std::chrono::steady_clock;
    alignas(64) std::array<std::uint8_t, kPayload> in{};
    alignas(64) std::array<std::uint8_t, kPayload> out{};
    std::array<std::uint8_t, 12> nonce{};
    std::array<std::uint8_t, 16> tag{};
    gcm_context_data context;

    double packets = 0;
    std::chrono::duration<double> elapsed{0};
    for (const Clock::time_point start = Clock::now(); elapsed.count() < seconds; elapsed = Clock::now() - start) {
        for (int i = 0; i < kPacketsPerClockReading; ++i) {
            cipher(&key, &context, out.data(), in.data(), kPayload, nonce.data(), nullptr, 0, tag.data(), tag.size());
        }
        packets += kPacketsPerClockReading;
    }
    return packets * kPayload * 8e-9 / elapsed.count();
}

}  // namespace

int main(int count, char** arguments) {
    const double seconds = count == 2 ? std::strtod(arguments[1], nullptr) : 0;
    if (!(seconds > 0)) {
        std::fputs("usage: cipher_loop SECONDS\n", stderr);
        return 2;
    }
    IMB_MGR* const manager = alloc_mb_mgr(0);
    if (manager == nullptr) return 1;
    init_mb_mgr_auto(manager, nullptr);
    const std::array<std::uint8_t, 32> key{};
    Schedule schedule{};
    manager->gcm256_pre(key.data(), &schedule.key);

    const double encrypting = gbit_per_second(manager->gcm256_enc, schedule.key, seconds / 2);
    const double decrypting = gbit_per_second(manager->gcm256_dec, schedule.key, seconds / 2);
    std::printf("{\"gbit_per_s\": %.3f}\n", std::min(encrypting, decrypting));
    free_mb_mgr(manager);
}
