#include <filesystem>

#include "rpc/storm/board.hpp"
#include "support/buffer.hpp"

namespace heddle::test::storm {
namespace {

std::size_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), std::filesystem::directory_iterator());
}

class Server {
 public:
  explicit Server(Board& board) : board_(board) {
    service_.handle("echo", [](const rpc::Call& call) { call.reply(call.request()); });
    service_.handle("plain", [this](const rpc::Call& call) { reply(call, take_order(call)); });
    service_.handle("lend", [this](rpc::Call call) { return use_lent(std::move(call)); });
    const std::string address = service_.listen("127.0.0.1:0");
    board_.port = std::stoi(address.substr(address.find(':') + 1));
  }

  void run() {
    reach(Board::Stage::listening);
    serve_until(Board::Stage::audited_after_calm);
    audit(SIZE_MAX);
    require(worker_.counters().lost_connections == 0, "the server has lost a connection");
    const std::size_t descriptors = open_descriptors();
    reach(Board::Stage::audited_after_calm);

    serve_until(Board::Stage::audited_after_crashes);
    audit(descriptors);
    service_.drain({.timeout = 60s}).get();
    reach(Board::Stage::audited_after_crashes);
  }

 private:
  void reach(Board::Stage stage) { board_.reached = stage; }
  void serve_until(Board::Stage stage) {
    while (board_.asked != stage) worker_.wait_for(10ms);  // The supervisor bounds this.
  }

  Order take_order(const rpc::Call& call) {
    Order order{};
    std::memcpy(&order, call.request().data(), sizeof order);
    require(order.number < board_.entries.size() && has_pattern(call.request().subspan(sizeof order), order.number),
            "a handler was given a damaged request");
    require(++board_.entries[order.number].runs == 1, "a call has run twice");
    return order;
  }

  void reply(const rpc::Call& call, const Order& order) {
    const auto data = std::make_shared<Block>(order.reply_size);
    fill(*data, order.reply_seed());
    order.number % 2 == 0 ? call.reply(*data) : call.reply(*data, data);
  }

  /// Whether it succeeded. It may fail only because its call is over, of which the handler may not have heard yet.
  bool note_end(const Status& status) {
    board_.transfers_cut_short += status.ok() ? 0 : 1;
    return status.ok();
  }

  Task<> use_lent(rpc::Call call) {
    const Order order = take_order(call);
    co_await worker_.timer(order.delay);
    Block in(call.lent_size(0));
    const Status read = co_await call.read(0, in).outcome();
    if (note_end(read) && !has_pattern(in, order.read_seed()))
      fail("the wrong bytes were read, in call " + std::to_string(order.number));
    quarantine_.add(std::move(in), order.number);
    if (!read.ok()) co_return call.fail(read);

    Block out(call.lent_size(1));
    fill(out, order.write_seed());
    Operation<> writing = call.write(1, out);
    // Some leave it to the reply to wait for the write.
    if (order.number % 3 == 0) reply(call, order);
    const Status written = co_await writing.outcome();
    quarantine_.add(std::move(out), order.number);
    note_end(written) ? reply(call, order) : call.fail(written);
  }

  /// What is still held, now that every client has gone.
  std::string leak(std::size_t most_descriptors) {
    const rpc::CallCounters calls = service_.metrics().counters();
    const Counters core = worker_.counters();
    const std::size_t descriptors = open_descriptors();
    const std::pair<const char*, std::uint64_t> amounts[] = {
        {"calls", calls.calls},
        {"bytes of calls", calls.bytes},
        {"sessions", calls.open_connections},
        {"endpoints", worker_.peers().size()},
        {"operations", core.backlog},
        {"bytes of messages", core.unexpected_bytes},
        {"descriptors", descriptors - std::min(descriptors, most_descriptors)},
    };
    for (const auto& [name, amount] : amounts) {
      if (amount != 0) return std::to_string(amount) + ' ' + name;
    }
    return {};
  }

  void audit(std::size_t most_descriptors) {
    const auto deadline = Clock::now() + 60s;
    for (std::string held; !(held = leak(most_descriptors)).empty(); worker_.wait_for(10ms)) {
      if (Clock::now() > deadline) fail("the server has leaked " + held);
    }
    quarantine_.release_all();
  }

  Board& board_;
  Quarantine quarantine_;
  Context context_{settings_from("HEDDLE_TEST_SERVER")};
  Worker worker_{context_};
  rpc::Service service_{worker_};
};

}  // namespace

void run_server(Board& board) { Server(board).run(); }

}  // namespace heddle::test::storm
