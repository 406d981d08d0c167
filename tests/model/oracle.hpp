#pragma once

#include "tests/model/model.hpp"

// What each completion and each byte may be. It learns only what a program could.
namespace spindrift::model {

// violations.cpp. A run keeps the first violation of each name.
void violate(Model& model, std::string_view name, const Op* op = nullptr, const Op* other = nullptr);
void trace(const Model& model, std::string_view event, std::uint32_t host, const Op* op = nullptr);

// outcomes.cpp: the status of each operation, and what depends on it.
void note_post(Model& model, Op& op);
void check_refusal(Model& model, const Op& op, spindrift_status status);
void check_completion(Model& model, Host& host, const spindrift_completion& completion);
void abandon(Model& model, Op& op);
void check_fences(Model& model, Host& host);  // when its queue is empty
// Whether it is a flag that may have landed although its root failed, because the root has landed too.
bool has_followed_its_root(const Op& op);
void check_flags(Model& model, Host& target);
void check_roots(Model& model);  // at the end

// regions.cpp: the bytes of writes, reads and atomics.
bool in_place(const Op& op);
bool kept_its_region(const Op& op);
bool may_run_again(const Model& model, const Op& op);
void check_access(Model& model, Op& op, const spindrift_completion& completion);
void check_region(Model& model, Key& key);  // once it is revoked
void check_region_count(Model& model, const Key& key, std::uint64_t count);

// messages.cpp: what arrives, and in which order.
void fill_message(const Op& send);
bool fits(const Op& receive, const Op& send);
bool is_owed(const Model& model, const Op& op);
void note_receive(Model& model, Op& receive);
void check_receive(Model& model, Op& receive, const spindrift_completion& completion);
void check_notification(Model& model, Host& host, const spindrift_completion& completion);
void check_visitor_ids(Model& model, const Host& host);
void check_match_order(Model& model);  // at the end

// timing.cpp: who had an excuse, and who took too long.
bool troubled(const Model& model, const Op& op);
bool may_be_refused(const Model& model, const Op& op);
bool must_survive_close(const Model& model, const Op& op);
void check_punctual(Model& model, const Op& op);
void check_progress(Model& model, const Host& host);  // when its queue is empty

}  // namespace spindrift::model
