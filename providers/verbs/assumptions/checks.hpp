// One check for each assumption. Each throws `Failure` if the device refuses a step, or does not answer.
#pragma once

#include <string>

#include "queues.hpp"
#include "survey.hpp"

namespace heddle::verbs::assumptions {

struct Subject {
  const Setup& setup;
  const Survey& host;
};

struct Outcome {
  enum Kind {
    holds,
    differs,  ///< The software NIC is unlike the card, in a way that the provider does not depend on.
    broken,
    not_checked,
  };
  Kind kind;
  std::string seen;  ///< Or why it was not checked.
};

// completions.cpp
Outcome check_scatter_to_cqe(const Subject& subject);
Outcome check_results_in_place(const Subject& subject);
Outcome check_stale_arm(const Subject& subject);
Outcome check_single_event(const Subject& subject);

// errors.cpp
Outcome check_unpaged_status(const Subject& subject);
Outcome check_flush_after_event(const Subject& subject);
Outcome check_vendor_syndromes(const Subject& subject);
Outcome check_responder_events(const Subject& subject);

// ports.cpp
Outcome check_ece_agreement(const Subject& subject);
Outcome check_smi_name(const Subject& subject);
Outcome check_bond_size(const Subject& subject);

// regions.cpp
Outcome check_atomic_byte_order(const Subject& subject);
Outcome check_any_address(const Subject& subject);
Outcome check_any_paged_address(const Subject& subject);
Outcome check_relaxed_order(const Subject& subject);

// rings.cpp
Outcome check_empty_segment(const Subject& subject);
Outcome check_shared_doorbell(const Subject& subject);
Outcome check_srq_link(const Subject& subject);
Outcome check_doorbell_rules(const Subject& subject);

// windows.cpp
Outcome check_rebind_key(const Subject& subject);
Outcome check_flushed_bind(const Subject& subject);
Outcome check_invalidate_waits(const Subject& subject);

}  // namespace heddle::verbs::assumptions
