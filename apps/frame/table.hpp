#pragma once

#include <string>
#include <vector>

namespace spindrift::apps {

// Text in aligned columns. A column of figures aligns right, any other left.
class Table {
public:
    using Row = std::vector<std::string>;

    explicit Table(Row heading = {}) : heading_{std::move(heading)} {}

    void add(Row row) { rows_.push_back(std::move(row)); }
    std::string to_string() const;
    void print() const;

private:
    Row heading_;
    std::vector<Row> rows_;
};

}  // namespace spindrift::apps
