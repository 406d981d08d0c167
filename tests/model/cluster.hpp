#pragma once

#include "tests/model/model.hpp"

// The calls into the library, each with its report to the oracle.
namespace spindrift::model {

enum class Exit : std::uint8_t {
    crash,      // the peers hear nothing
    shut_down,  // and poll, and then close
    close,
};

void open(Model& model, Host& host);
void leave(Model& model, Host& host, Exit exit);

void expose(Model& model, Host& host, Key& key);
void revoke(Model& model, Host& host, Key& key);

std::size_t post(Model& model, std::span<Op* const> ops);  // of one host; gives how many were accepted
void withdraw(Model& model, Op& op);                       // one that was never posted
void cancel(Model& model, Op& op);
std::vector<Op*> under_way(const Host& host);

// Moves the clock on, and polls each host once.
void step(Model& model);

}  // namespace spindrift::model
