#pragma once

#include "tests/model/model.hpp"

// Makes up operations, and posts them.
namespace spindrift::model {

// What an episode likes to post. Most chances are zero in most episodes, so that each has a character of its own.
struct Mix {
    std::array<std::uint32_t, SPINDRIFT_MESSAGE_RECEIVE + 1> verbs{};  // weights
    std::uint32_t classes = 1;
    std::uint32_t batch = 1;
    double large = 0, pieces = 0, ordered = 0, quiet = 0, inject = 0, counted = 0, deadline = 0, invalid = 0;
    double to_ghost = 0, to_self = 0;
    double paired = 0;  // that a message's receive is posted just before it
    double watch = 0;
    bool floods = false;  // messages are as large as eager ones get
};

Mix draw_mix(Random& random);

void post_some(Model& model, Host& host, const Mix& mix);
// Posts a receive that fits a message, in one of the ways that there are.
void post_receive_for(Model& model, const Op& send, const Mix& mix);
// Posts one that takes any message of that kind. Gives whether it was accepted.
bool post_wildcard_for(Model& model, const Op& send);
void redeem_claim(Model& model, Host& host);

}  // namespace spindrift::model
