#pragma once

#include "apps/traffic/client.hpp"

namespace spindrift::apps {

struct Run {
    Work work;
    Duration duration;
    Duration warm_up{0};
    double rate = 0;  // operations per second; zero for as fast as they complete
    Duration interval{0};

    Pace pace() const { return {duration, work.depth, rate, interval}; }
};

// Opens a session, measures the operations and closes it; what comes of it is added to `tally`. After a failure it
// goes on in a new session, if the server answers and there is time left.
void run_over_transport(Client& client, Run run, Tally& tally);

}  // namespace spindrift::apps
