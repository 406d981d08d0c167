#include "tss/keygen.hpp"

#include <fmt/core.h>

#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "base/error.hpp"
#include "tss/key_file.hpp"

namespace spindrift::apps {
namespace {

class Keygen final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("FILE", path_, "FILE", "The key file to write");
        flags.choice("--mode", mode_, {"cluster", "direct"},
                     "Whether each sender derives a key of its own (the default), or all use the key in the file");
        flags.toggle("--force", force_, "Replace FILE if it exists");
        flags.choice("--rotate", step_, {"add", "use", "retire"},
                     "Take the next step of a rotation in FILE: add a key, use it, retire the old one");
    }

    int run(const Invocation& invocation) override {
        const tss::Domain domain = step_.empty() ? create() : rotate();
        if (invocation.json) {
            Json{}
                .set("file", path_)
                .set("domain", domain.id)
                .set("mode", domain.mode == tss::Mode::direct ? "direct" : "cluster")
                .set("keys", domain.associations[domain.send_with ^ 1] ? 2 : 1)
                .set("send_with", domain.send_with)
                .print();
        } else if (step_.empty()) {
            fmt::print("Wrote {0}. Copy it to every host, keeping mode 0600, and pass --key-file {0}\n", path_);
        } else {
            fmt::print("Changed {}. Load it on every host{}\n", path_,
                       step_ == "add"   ? ", then run --rotate use"
                       : step_ == "use" ? ", then run --rotate retire"
                                        : " to end the rotation");
        }
        return kExitSuccess;
    }

private:
    tss::Domain create() const {
        tss::Domain domain = tss::make_domain(mode_ == "direct" ? tss::Mode::direct : tss::Mode::cluster);
        tss::write_key_file(path_, domain, force_ ? tss::Existing::replace : tss::Existing::refuse);
        return domain;
    }

    tss::Domain rotate() const {
        if (!mode_.empty()) throw InputError{"a rotation keeps the file's mode: leave out --mode"};
        using enum tss::Rotation;
        tss::Domain domain = *tss::read_key_file(path_);
        tss::rotate(domain, step_ == "add" ? add : step_ == "use" ? use : retire);
        tss::write_key_file(path_, domain, tss::Existing::replace);
        return domain;
    }

    std::string path_;
    std::string mode_;
    std::string step_;
    bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> make_keygen() { return std::make_unique<Keygen>(); }

}  // namespace spindrift::apps
