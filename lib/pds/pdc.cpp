// A PDC's life: opening again, closing and failing. PdcTable is where it first opens.
#include "pds/rodl_packets.hpp"

namespace spindrift::pds {

Ccc::Ccc(Peer& with, std::uint8_t in_class, bool of_rodl, Shared& shared, const cc::ProgramPtr& controller, Time now)
    : Context{in_class, shared.scheduler.host(), controller, shared.scheduler.path_policies().find(with.address.ip),
              now},
      peer{with},
      next_of_peer{with.cccs},
      local{of_rodl},
      dscp{shared.settings.classes.at(in_class).dscp},
      source_ports{shared.settings.source_ports_to(with.address, shared.random.next())},
      context_id{static_cast<std::uint8_t>(shared.random.next())},
      framer{framer_to(shared.settings, with.address)},
      payload_mtu{static_cast<std::uint16_t>(of_rodl ? shared.settings.payload_mtu
                                                     : shared.payload_mtu_to(with.address, now))} {}

Pdc::Pdc(Shared& shared, Ccc& ccc, Mode mode, Role role, Psn start, Time now)
    : shared_{shared},
      ccc_{ccc},
      peer_ip_{ccc.peer.address.ip},
      role_{role},
      mode_{mode},
      standard_{ccc.peer.standard && mode != Mode::rodl},
      out_{shared.sent_pages, start},
      in_{shared.response_pages, start} {
    if (!is_connectionless()) last_heard_ = now;
    if (standard_) out_.set_default_range(shared.settings.peer_window);
    if (standard_ || is_connectionless()) ccc.do_without_credit(now);
    start_at(start, now);
}

void Ccc::set_controller(const cc::ProgramPtr& program, Time now) {
    congestion.set_controller(program, now);
    if (!may_use_credit) do_without_credit(now);
}

void Ccc::do_without_credit(Time now) {
    may_use_credit = false;
    if (congestion.wants_credit()) congestion.set_controller(cc::controller(), now);
}

void Pdc::start_at(Psn start, Time now) {
    start_ = start;
    // The hello of RODL takes the first PSN, and is not in the window.
    drop_window(mode_ == Mode::rodl ? start + 1 : start);
    in_.restart(start);
    unreported_ = {};
    received_bytes_ = 0;
    had_stray_data_ = false;
    obeyed_psn_ = gap_ = start - 1;
    opened_ = last_request_ = last_sent_ = last_progress_ = now;
    if (mode_ < Mode::rodl && initiates() && shared_.settings.format.secured()) out_.send_one_first();
    if (is_connectionless()) state_ = State::open;
    ++shared_.counters.connections_opened;
}

void Pdc::withdraw_all() {
    out_.for_each_open([&](const Sent& sent, bool in_flight) {
        if (in_flight && mode_ != Mode::rodl) ccc_.congestion.withdraw(sent.size);
    });
}

// Forgets the packets that are outstanding.
void Pdc::drop_window(Psn next) {
    withdraw_all();
    out_.restart(next);
    loss_check_ = kNever;
    paused_until_ = {};
    probes_ = pauses_ = 0;
    ccc_.ready.discard(*this);
    // A turn with no PDC to take it would keep the worker busy.
    if (ccc_.ready.empty() && ccc_.turn.linked()) ccc_.reschedule(shared_.scheduler, last_sent_);
    if (rodl_ != nullptr) rodl_->note_window_dropped();
}

void Pdc::note_stray_data() {
    ++shared_.counters.drop_malformed;
    had_stray_data_ |= demands_[0]->reads_due != 0;
}

void Pdc::take_no_more() { std::ranges::replace(ccc_.initiated, this, static_cast<Pdc*>(nullptr)); }

// Starts again under a new id and first PSN, for operations that have sent nothing yet.
void Pdc::reopen(Time now) {
    role_ = Role::initiator;
    state_ = State::opening;
    peer_id_ = 0;
    peer_origin_.reset();
    shared_.ack_pending.discard(*this);
    shared_.cnp_timers.disarm(*this);
    if (mode_ != Mode::rodl) {
        shared_.by_id[id_] = nullptr;
        shared_.by_id[id_ = shared_.fresh_id()] = this;
    }
    start_at(shared_.random_start(mode_, ccc_.peer), now);
    if (mode_ == Mode::rodl) rodl_->open();
}

bool Pdc::renew(Time now) {
    if (state_ != State::open || waiting()) return false;
    if (!is_connectionless()) send_close(now);
    ++shared_.counters.connections_closed;
    reopen(now);
    return true;
}

// Closes it, at once or when its operations have ended. Only its initiator can, so a RODL target asks for that.
void Pdc::retire(Time now) {
    if (mode_ != Mode::rodl && (!initiates() || state_ != State::open)) return;
    retiring_ = true;
    // Operations that follow on a ROD PDC must wait for those that it has, to stay in order.
    if (mode_ == Mode::rodl) take_no_more();
    initiates() ? close_if_done(now) : request_close();
}

void Pdc::close_if_done(Time now) {
    const bool done = operations() == 0 && (mode_ != Mode::rodl || out_.empty());
    if (done && initiates() && !is_closing() && fate_ == Fate::none) begin_close(now);
}

// For an initiator with no operations. The close command takes the next PSN, and clears all before it.
void Pdc::begin_close(Time now) {
    take_no_more();
    if (state_ == State::opening || is_connectionless()) return end_closed();
    drop_window(out_.next());
    state_ = State::closing;
    last_sent_ = last_progress_ = now;
    shared_.idle_timers.disarm(*this);
    send_close(now);
    watch();
    ccc_.reschedule(shared_.scheduler, now);
}

// A standard target may take it for an error if the close overtakes the ACK of its own packets.
void Pdc::send_close(Time now) {
    if (standard_ && !unreported_.empty()) queue_ack(now);
    queue_control({.control_type = wire::ControlType::close_command,
                   .retx = probes_ > 0,
                   .ack_requested = true,
                   .psn = out_.next()});
}

void Pdc::request_close() {
    if (standard_) return send_close_request();
    if (mode_ != Mode::rodl) return queue_status(wire::AckRequest::close);
    retiring_ = true;
    take_no_more();
    rodl_->owe_ack();
}

// Gives false, and does not ask again, if the peer has been silent for peer-timeout since it was asked.
bool Pdc::ask_to_close(Time now) {
    if (asked_to_close_ < last_heard_) asked_to_close_ = now;
    if (now - asked_to_close_ >= shared_.settings.peer_timeout) return false;
    request_close();
    return true;
}

// We have shut down. It is asked again and again, ever more seldom: a peer that missed it would use the PDC on our
// next life, and be refused.
void Pdc::ask_to_leave(Time now) {
    request_close();
    shared_.idle_timers.arm_by(*this, now + std::max(now - shared_.shut_at, kFirstReminder));
}

// The initiator closes an idle PDC. If it does not, it is asked to, and then taken for dead.
Pdc::Lapse Pdc::on_idle_timer(Time now) {
    const Duration timeout = shared_.settings.idle_timeout;
    const auto look_again = [&](Time at, Lapse lapse = Lapse::none) {
        shared_.idle_timers.arm_by(*this, at);
        return lapse;
    };
    if (mode_ == Mode::rodl && (operations() != 0 || waiting())) {
        // Its operations wait for a higher class, and the peer must not give it up meanwhile.
        if (!waiting()) rodl_->probe();
        return look_again(now + timeout);
    }
    if (initiates()) {
        if (now < last_request() + timeout) return look_again(last_request() + timeout);
        if (operations() != 0) return look_again(now + timeout, Lapse::stalled);
        retiring_ = true;
        begin_close(now);
    } else if (now >= shared_.shut_at && now - shared_.shut_at < timeout) {
        ask_to_leave(now);
    } else if (now < last_heard_ + 2 * timeout) {
        return look_again(last_heard_ + 2 * timeout);
    } else if (ask_to_close(now)) {
        // A standard peer may never close by itself, and would find its PDC gone. So it is asked until it hears.
        const Duration patience = shared_.settings.peer_timeout;
        return look_again(standard_ ? now + patience / 16 + Duration{1} : asked_to_close_ + patience,
                          Lapse::silent_initiator);
    } else {
        give_up(SPINDRIFT_PEER_TIMEOUT);
    }
    return Lapse::none;
}

void Pdc::fail(spindrift_status status, Time now) {
    if (mode_ != Mode::rodl && !initiates() && status == SPINDRIFT_MTU_MISMATCH) {
        shared_.replies.add_nack(ccc_.recipient(), ccc_.framer,
                                 {.code = wire::NackCode::closing_in_error,
                                  .vendor_code = wire::kLargePacketsLost,
                                  .psn = in_.cack(),
                                  .spdcid = id_,
                                  .dpdcid = peer_id_},
                                 ccc_.port_of(0));
    }
    const bool silent = status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH;
    if ((!initiates() && operations() == 0) || is_closing() || status == SPINDRIFT_PROFILE_MISMATCH ||
        status == SPINDRIFT_PEER_GONE) {
        give_up(status);
    } else if (silent && !heard_since(ccc_.peer, now - shared_.settings.peer_timeout / 2)) {
        // One peer's death must not cost each of its PDCs, and each fence, another timeout.
        ccc_.peer.has_our_key = false;
        find_pdc_with(ccc_.peer, [&](Pdc& each) {
            const bool ours =
                each.mode_ == Mode::rodl ? each.operations() != 0 : each.initiates() && !each.is_closing();
            if (ours || &each == this) each.give_up(status);
            return false;
        });
    } else if (status != SPINDRIFT_PEER_RESET || state_ == State::opening) {
        abort(status);
    } else {
        ++shared_.counters.connections_failed;
        meet(Fate::reopen, status);
    }
}

void Pdc::give_up(spindrift_status status) {
    if (fate_ == Fate::release) return;
    ++shared_.counters.connections_failed;
    meet(Fate::release, status);
}

void Pdc::end_closed() {
    ++shared_.counters.connections_closed;
    meet(Fate::release, SPINDRIFT_PEER_RESET);
}

void Pdc::meet(Fate fate, spindrift_status status) {
    if (fate < fate_) return;
    fate_ = fate;
    status_ = static_cast<std::uint8_t>(status);
    shared_.ended.ensure(*this);
}

bool heard_since(const Peer& peer, Time since) {
    return find_pdc_with(peer, [since](const Pdc& each) { return each.was_heard_after(since); }) != nullptr;
}

}  // namespace spindrift::pds
