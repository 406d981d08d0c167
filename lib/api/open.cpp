#include "api/api.hpp"

namespace spindrift::api {
namespace {

settings::GivenSettings named(const spindrift_setting* settings, std::size_t count) {
    settings::GivenSettings given;
    if (count != 0) require(settings);
    for (const auto& [name, value] : std::span{settings, count}) {
        require(name);
        require(value);
        given.emplace_back(name, value);
    }
    return given;
}

settings::Settings settings_in(const spindrift_node_options* options) {
    if (options == nullptr) return settings::load_settings();
    require_size(options->size, offsetof(spindrift_node_options, defaults));
    const Bytes all{reinterpret_cast<const std::byte*>(options), options->size};
    const std::size_t known = std::min(all.size(), sizeof *options);
    if (std::ranges::any_of(all.subspan(known), [](std::byte byte) { return byte != std::byte{0}; })) {
        throw InputError{"the options use fields of a newer Spindrift: upgrade the library"};
    }
    spindrift_node_options ours{};
    std::memcpy(&ours, options, known);
    settings::Settings defaults;
    for (const auto& [name, value] : named(ours.defaults, ours.default_count)) {
        const auto setting = std::ranges::find(settings::setting_table(), name, &settings::Setting::name);
        if (setting == settings::setting_table().end()) throw InputError{"a default names no setting: '{}'", name};
        setting->apply(defaults, value);
    }
    return settings::load_settings(named(ours.settings, ours.setting_count), std::move(defaults));
}

}  // namespace

std::shared_ptr<spindrift_node> open_node(const settings::Settings& settings) {
    const settings::Settings loaded = runtime::load_files(settings);
    return std::make_shared<spindrift_node>(loaded, open_observed_link(loaded));
}

}  // namespace spindrift::api

spindrift_status spindrift_node_open(const spindrift_node_options* options, spindrift_node** node) {
    using namespace spindrift;
    return api::guarded({node}, [&] {
        const settings::Settings settings = runtime::load_files(api::settings_in(options));
        *node = new spindrift_node{settings, api::open_observed_link(settings)};
    });
}
