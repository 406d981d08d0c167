#include "apps/frame/json.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace spindrift::apps {

using Value = nlohmann::ordered_json;

Json::Json() : value_{std::make_unique<Value>(Value::object())} {}
Json::Json(bool value) : value_{std::make_unique<Value>(value)} {}
Json::Json(double value) : value_{std::make_unique<Value>(value)} {}
Json::Json(std::int64_t value) : value_{std::make_unique<Value>(value)} {}
Json::Json(std::uint64_t value) : value_{std::make_unique<Value>(value)} {}
Json::Json(std::string_view value) : value_{std::make_unique<Value>(value)} {}
Json::Json(const Json& other) : value_{std::make_unique<Value>(*other.value_)} {}
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {
    value_.swap(other.value_);
    return *this;
}

Json Json::array() {
    Json json;
    *json.value_ = Value::array();
    return json;
}

Json Json::parse(std::string_view text) {
    Json json;
    *json.value_ = Value::parse(text);
    return json;
}

Json& Json::set(std::string_view key, Json value) {
    (*value_)[std::string{key}] = std::move(*value.value_);
    return *this;
}

Json& Json::push(Json value) {
    value_->push_back(std::move(*value.value_));
    return *this;
}

std::string Json::dump() const { return value_->dump(-1, ' ', false, Value::error_handler_t::replace); }

void Json::print() const { fmt::print("{}\n", dump()); }

Json Json::operator[](std::string_view key) const {
    Json member;
    *member.value_ = value_->at(std::string{key});
    return member;
}

bool Json::has(std::string_view key) const { return value_->contains(std::string{key}); }

std::vector<std::string> Json::keys() const {
    std::vector<std::string> keys;
    for (const auto& member : value_->get_ref<const Value::object_t&>()) keys.push_back(member.first);
    return keys;
}

std::vector<Json> Json::items() const {
    std::vector<Json> items;
    for (const Value& item : value_->get_ref<const Value::array_t&>()) *items.emplace_back().value_ = item;
    return items;
}

double Json::number() const { return value_->get<double>(); }
std::uint64_t Json::count() const { return value_->get<std::uint64_t>(); }
bool Json::boolean() const { return value_->get<bool>(); }
std::string Json::text() const { return value_->get<std::string>(); }

}  // namespace spindrift::apps
