#include "client_thread.hpp"

#include <future>

namespace blockstore {

ClientThread::ClientThread(const heddle::Context& context, const ClientOptions& options)
    : worker_(context), client_(worker_, options), thread_([this] {
        while (!is_stopping_) worker_.wait();
        worker_.shutdown({.timeout = std::chrono::seconds(2)}).wait();
      }) {}

template <class Job>
heddle::Status ClientThread::post(Job job) {
  while (true) {
    // NOLINTNEXTLINE(bugprone-use-after-move): a job that is refused has not been moved from
    heddle::Status status = mailbox_.post(std::move(job));
    if (status.code() != heddle::Code::full) return status;
    std::this_thread::yield();
  }
}

ClientThread::~ClientThread() {
  post([this] { is_stopping_ = true; });
  thread_.join();
}

void ClientThread::run(const Request& request) {
  // If the job or its callback is dropped, the broken promise ends the wait.
  std::promise<heddle::Status> promise;
  std::future<heddle::Status> outcome = promise.get_future();
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the mailbox destroys the job
  heddle::Status status = post([this, &request, promise = std::move(promise)]() mutable {
    heddle::start(worker_, request(client_)).then([ending = std::move(promise)](const heddle::Status& end) mutable {
      ending.set_value(end);
    });
  });
  if (status.ok()) status = outcome.get();
  if (!status.ok()) throw heddle::Error(status);
}

}  // namespace blockstore
