#include "loan.hpp"

namespace spindrift::python {
namespace {

using namespace pybind11::literals;

[[noreturn]] void refuse_strides(const char* name) {
    refuse("{} is not contiguous in C order: pass a contiguous copy", name);
}

void require_host(int device, const char* name) {
    if (device == dlpack::kCpu || device == dlpack::kCudaPinned || device == dlpack::kRocmPinned) return;
    const std::string kind = device == dlpack::kCuda   ? "CUDA"
                             : device == dlpack::kRocm ? "ROCm"
                                                       : fmt::format("DLPack type {}", device);
    refuse("{} is on a device ({}), and Spindrift moves only host memory: copy it to the CPU", name, kind);
}

// In a format of the struct module, colons enclose the names of fields.
bool holds_objects(std::string_view format) {
    bool in_name = false;
    for (const char letter : format) {
        in_name ^= letter == ':';
        if (letter == 'O' && !in_name) return true;
    }
    return false;
}

dlpack::Code code_of(std::string_view format) {
    if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
    if (format == "Zf" || format == "Zd" || format == "Zg") return dlpack::kComplex;
    if (format.size() != 1) return dlpack::kOther;
    const auto is_in = [&](std::string_view letters) { return letters.find(format[0]) != letters.npos; };
    if (is_in("BHILQN")) return dlpack::kUnsigned;
    if (is_in("bhilqn")) return dlpack::kInt;
    if (is_in("efdg")) return dlpack::kFloat;
    return format == "?" ? dlpack::kBool : dlpack::kOther;
}

py::object capsule_of(py::handle object, const char* name) {
    if (!py::hasattr(object, "__dlpack__"))
        throw py::type_error{fmt::format("{} must be a buffer or a DLPack tensor, not {}", name, type_name(object))};
    if (py::hasattr(object, "__dlpack_device__"))
        require_host(py::int_{object.attr("__dlpack_device__")()[py::int_{0}]}, name);
    // A PyTorch tensor can be pointed at other storage, which frees the old. Its detached twin holds on to that.
    const py::object method = (py::hasattr(object, "detach") ? object.attr("detach")() : object).attr("__dlpack__");
    try {
        return method("max_version"_a = py::make_tuple(1, 0), "copy"_a = false);
    } catch (const py::error_already_set& error) {
        if (!error.matches(PyExc_TypeError)) throw;
    }
    return method();
}

}  // namespace

std::string Element::name() const {
    switch (code) {
        case dlpack::kInt: return fmt::format("int{}", 8 * bytes);
        case dlpack::kUnsigned: return fmt::format("uint{}", 8 * bytes);
        case dlpack::kFloat: return fmt::format("float{}", 8 * bytes);
        case dlpack::kBfloat: return fmt::format("bfloat{}", 8 * bytes);
        case dlpack::kComplex: return fmt::format("complex{}", 8 * bytes);
        case dlpack::kBool: return "bool";
        default: return fmt::format("another type of {} bytes", bytes);
    }
}

Loan::Loan(py::handle object, Use use, const char* name) {
    if (PyObject_CheckBuffer(object.ptr()) != 0 && PyObject_GetBuffer(object.ptr(), &view_, PyBUF_FULL_RO) == 0) {
        take_buffer(object, name);
    } else {
        // An array may have a type that only DLPack can describe.
        if (PyErr_Occurred() != nullptr) {
            py::error_already_set error;
            if (!py::hasattr(object, "__dlpack__")) throw std::move(error);
        }
        take_capsule(PyCapsule_CheckExact(object.ptr()) ? object : capsule_of(object, name), name);
    }
    if (read_only_ && use == Use::destination)
        refuse("{} is read-only, and Spindrift would write to it: pass a writable buffer", name);
}

void Loan::take_buffer(py::handle object, const char* name) {
    const std::string_view format = view_.format != nullptr ? view_.format : "B";
    if (holds_objects(format))
        refuse("{} is a {} of Python objects, whose bytes are only pointers", name, type_name(object));
    if (PyBuffer_IsContiguous(&view_, 'C') == 0) refuse_strides(name);
    data_ = static_cast<std::byte*>(view_.buf);
    size_ = view_.len;
    element_ = {code_of(format), static_cast<std::size_t>(view_.itemsize)};
    read_only_ = view_.readonly != 0;
}

template <typename Managed>
const Managed* Loan::consume(py::handle capsule) {
    if (PyCapsule_IsValid(capsule.ptr(), Managed::kName) == 0) return nullptr;
    const auto release = [](void* pointer) {
        auto* const managed = static_cast<Managed*>(pointer);
        if (managed->release != nullptr) managed->release(managed);
    };
    tensor_ = {PyCapsule_GetPointer(capsule.ptr(), Managed::kName), release};
    PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
    return static_cast<const Managed*>(tensor_.get());
}

void Loan::take_capsule(py::handle capsule, const char* name) {
    if (const auto* old = consume<dlpack::Unversioned>(capsule)) return take_tensor(old->tensor, name);
    const auto* managed = consume<dlpack::Versioned>(capsule);
    if (managed == nullptr) refuse("{} is not a DLPack capsule, or has been used already", name);
    if (managed->major != 1) refuse("{} has DLPack version {}, and Spindrift knows 0 and 1", name, managed->major);
    read_only_ = (managed->flags & (dlpack::Versioned::kReadOnly | dlpack::Versioned::kCopied)) != 0;
    take_tensor(managed->tensor, name);
}

void Loan::take_tensor(const dlpack::Tensor& tensor, const char* name) {
    require_host(tensor.device, name);
    if (tensor.bits * tensor.lanes % 8 != 0) refuse("{} has elements that are not whole bytes: view it as uint8", name);
    element_ = {tensor.lanes == 1 ? dlpack::Code{tensor.code} : dlpack::kOther, tensor.bits * tensor.lanes / 8U};
    std::uint64_t count = 1;
    bool compact = true;
    for (std::int32_t axis = tensor.dimensions; axis-- > 0;) {
        compact &= tensor.strides == nullptr || tensor.shape[axis] == 1 ||
                   static_cast<std::uint64_t>(tensor.strides[axis]) == count;
        count *= tensor.shape[axis];
    }
    if (count == 0) return;
    if (!compact) refuse_strides(name);
    if (tensor.data == nullptr) refuse("{} has no storage", name);
    data_ = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    size_ = count * element_.bytes;
}

}  // namespace spindrift::python
