#pragma once

#include <memory>

#include "dlpack.hpp"
#include "errors.hpp"

namespace spindrift::python {

struct Element {
    dlpack::Code code = dlpack::kOther;
    std::size_t bytes = 1;

    bool operator==(const Element&) const = default;
    std::string name() const;
};

// The memory of a buffer or a DLPack tensor, which stays where it is for as long as this lives.
// Making and destroying one may run any Python code.
class Loan {
public:
    enum class Use { source, destination };

    Loan(py::handle object, Use use, const char* name);  // errors call the object by `name`

    std::byte* data() const { return data_; }
    std::uint64_t size() const { return size_; }
    Element element() const { return element_; }

private:
    struct View : Py_buffer {
        View() : Py_buffer{} {}
        View(const View&) = delete;
        ~View() { PyBuffer_Release(this); }
    };

    void take_buffer(py::handle object, const char* name);
    void take_capsule(py::handle capsule, const char* name);
    template <typename Managed>
    const Managed* consume(py::handle capsule);
    void take_tensor(const dlpack::Tensor& tensor, const char* name);

    View view_;
    std::unique_ptr<void, void (*)(void*)> tensor_{nullptr, nullptr};
    std::byte* data_ = nullptr;
    std::uint64_t size_ = 0;
    Element element_;
    bool read_only_ = false;
};

}  // namespace spindrift::python
