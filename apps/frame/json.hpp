#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spindrift::apps {

// A JSON value. It confines nlohmann/json.hpp, which takes seconds to compile, to one source file.
// An object keeps its keys in the order they were set:  Json{}.set("op", "write").set("size", 8).print();
class Json {
public:
    Json();  // an empty object
    Json(bool value);
    Json(double value);  // null unless finite
    Json(std::int64_t value);
    Json(std::uint64_t value);
    Json(std::string_view value);  // bytes that are not UTF-8 are written as U+FFFD
    Json(const char* value) : Json{std::string_view{value}} {}
    Json(const std::string& value) : Json{std::string_view{value}} {}
    template <std::signed_integral Integer>
    Json(Integer value) : Json{static_cast<std::int64_t>(value)} {}
    template <std::unsigned_integral Integer>
    Json(Integer value) : Json{static_cast<std::uint64_t>(value)} {}
    static Json array();
    static Json parse(std::string_view text);  // strict; throws

    Json(const Json& other);
    Json(Json&& other) noexcept;
    Json& operator=(Json other) noexcept;
    ~Json();

    Json& set(std::string_view key, Json value);
    Json& push(Json value);

    std::string dump() const;  // on one line
    void print() const;        // that line, on standard output

    // These throw if the key is absent or the type is another.
    Json operator[](std::string_view key) const;
    bool has(std::string_view key) const;
    std::vector<std::string> keys() const;
    std::vector<Json> items() const;
    double number() const;
    std::uint64_t count() const;
    bool boolean() const;
    std::string text() const;

private:
    std::unique_ptr<nlohmann::ordered_json> value_;
};

}  // namespace spindrift::apps
