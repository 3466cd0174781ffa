#include "c/posting.hpp"

namespace heddle::c {
namespace {

struct PlainJob {
  heddle_job_fn function;
  void* user;

  static void finish(void* storage, bool run) {
    const PlainJob self = *std::launder(static_cast<PlainJob*>(storage));
    self.function(self.user, run ? HEDDLE_CODE_OK : fail(Code::cancelled, nullptr, "the worker was destroyed"));
  }
};

}  // namespace
}  // namespace heddle::c

/// A callable learns that it is dropped from its destructor, and one that has a destructor is put on the heap. A C job
/// is told instead.
template <>
heddle::Status heddle::Mailbox::post(const c::PlainJob& job) const {
  if (Status refusal = reserve(); !refusal.ok()) return refusal;
  detail::Job packed{.finish = c::PlainJob::finish};
  ::new (packed.storage) c::PlainJob(job);
  deliver(packed);
  return {};
}

heddle_code heddle_worker_create(const heddle_context* context, const heddle_worker_options* options,
                                 heddle_worker** worker) {
  return capi::give(__func__, worker, "worker", [&] {
    heddle::WorkerOptions how;
    if (const char* device = capi::read_options(options).device) how.device = device;
    const heddle::Context& from = capi::need(context, "context");
    return new heddle_worker(from, how);
  });
}

void heddle_worker_destroy(heddle_worker* worker) { delete worker; }

heddle_code heddle_worker_shutdown(heddle_worker* worker, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(worker, "worker").shutdown(capi::options_of(options)); });
}

heddle_code heddle_worker_timer(heddle_worker* worker, uint64_t delay_ns, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(worker, "worker").timer(capi::duration_of(delay_ns)); });
}

size_t heddle_worker_progress(heddle_worker* worker) {
  return capi::peek(__func__, worker, "worker", [](auto& self) { return self.progress(); });
}

size_t heddle_worker_progress_some(heddle_worker* worker, size_t max_events) {
  return capi::peek(__func__, worker, "worker", [&](auto& self) { return self.progress(max_events); });
}

heddle_code heddle_worker_wait(heddle_worker* worker) {
  return worker ? capi::code_of_wait(worker->wait()) : capi::fail_for_null(__func__, "worker");
}

heddle_code heddle_worker_wait_for(heddle_worker* worker, uint64_t limit_ns) {
  if (!worker) return capi::fail_for_null(__func__, "worker");
  return capi::code_of_wait(worker->wait_for(capi::duration_of(limit_ns)));
}

heddle_code heddle_worker_descriptor(heddle_worker* worker, int* descriptor) {
  return capi::guarded(__func__, [&] {
    capi::need(descriptor, "descriptor") = -1;
    *descriptor = capi::need(worker, "worker").descriptor();
  });
}

bool heddle_worker_arm(heddle_worker* worker) {
  return capi::peek(__func__, worker, "worker", [](auto& self) { return self.arm(); });
}

heddle_code heddle_mailbox_create(const heddle_worker* worker, heddle_mailbox** mailbox) {
  return capi::give(__func__, mailbox, "mailbox",
                    [&] { return new heddle_mailbox{capi::need(worker, "worker").mailbox()}; });
}

void heddle_mailbox_destroy(heddle_mailbox* mailbox) { delete mailbox; }

heddle_code heddle_mailbox_post(const heddle_mailbox* mailbox, heddle_job_fn job, void* user) {
  if (!mailbox || !job) return capi::fail_for_null(__func__, mailbox ? "job" : "mailbox");
  const capi::PlainJob plain{job, user};
  const heddle::Status status = mailbox->post(plain);
  if (status.ok()) return HEDDLE_CODE_OK;
  if (status.code() != heddle::Code::full) return capi::fail(status, __func__);
  return capi::fail(heddle::Code::full, __func__, "the mailbox is full. Try again later, or raise worker.mailbox");
}
