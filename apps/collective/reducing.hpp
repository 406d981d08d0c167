#pragma once

#include "api/endpoint_verbs.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "collective/reducer.hpp"
#include "runtime/node.hpp"

namespace spindrift::apps {

void declare_reducer_flags(Flags& flags, collective::Reducer::Options& options);

// A reducer on an endpoint.
class ReducingEndpoint {
public:
    ReducingEndpoint(runtime::Endpoint& endpoint, collective::Reducer::Options options);
    ReducingEndpoint(const ReducingEndpoint&) = delete;
    ReducingEndpoint& operator=(const ReducingEndpoint&) = delete;
    ~ReducingEndpoint() { endpoint_.shut_down(); }  // so that it lets go of the reducer's memory

    bool turn(Duration patience = {});  // whether it had work
    Json counts() const;
    std::string summary() const;

private:
    runtime::Endpoint& endpoint_;
    collective::EndpointVerbs verbs_;
    collective::Reducer reducer_;
};

// The same inside a switch, to which it is one more port. It is an ordinary node, so it answers ARP and takes keys.
class InternalReducer {
public:
    // `like` is one of the switch's other ports. Throws InputError.
    InternalReducer(const settings::Settings& settings, const port::PortInfo& like,
                    const collective::Reducer::Options& options);

    port::Port& port() { return *switch_side_; }
    ReducingEndpoint& endpoint() { return endpoint_; }

private:
    port::Link make_link(const settings::Settings& settings, port::PortInfo info);

    std::unique_ptr<port::Port> switch_side_;
    runtime::Node node_;
    ReducingEndpoint endpoint_;
};

}  // namespace spindrift::apps
