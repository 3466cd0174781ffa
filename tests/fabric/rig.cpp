#include "rig.hpp"

#include <chrono>
#include <cstring>
#include <thread>

namespace heddle::test {
namespace {

/// Calls one of libfabric's functions that end with a result and a context.
template <class T>
Owned<T> opened(auto open, auto... arguments) {
  T* object = nullptr;
  REQUIRE(open(arguments..., &object, nullptr) == 0);
  return Owned<T>(object);
}

}  // namespace

Owned<fi_info> usual_hints() {
  Owned<fi_info> hints(fi_allocinfo());
  hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_MULTI_RECV;
  hints->ep_attr->type = FI_EP_RDM;
  hints->fabric_attr->prov_name = ::strdup("heddle");
  return hints;
}

Owned<fi_info> offer_for(const fi_info& hints) {
  fi_info* offer = nullptr;
  const int result = fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, &hints, &offer);
  REQUIRE((result == 0 || result == -FI_ENODATA));
  return Owned<fi_info>(offer);
}

std::string text_of(std::size_t size, std::size_t seed) {
  std::string text;
  for (std::size_t place = 0; text.size() < size; ++place)
    text += std::to_string(seed) + '.' + std::to_string(place) + std::string(place % 251, '-');
  return text.substr(0, size);
}

Address Rank::address() const {
  Address name{};
  std::size_t length = name.size();
  REQUIRE(fi_getname(&endpoint->fid, name.data(), &length) == 0);
  return name;
}

void Rank::poll() {
  Completion entry{};  // It begins like a tagged entry.
  ssize_t count = fi_cq_read(queue.get(), &entry, 1);
  if (count == -FI_EAGAIN) return;
  if (count == -FI_EAVAIL) count = fi_cq_readerr(queue.get(), &entry, 0);
  REQUIRE(count == 1);
  seen.push_back(entry);
}

void Rank::send(fi_addr_t to, std::uint64_t tag, const std::string& text) const {
  REQUIRE(fi_tsend(endpoint.get(), text.data(), text.size(), nullptr, to, tag, const_cast<std::string*>(&text)) == 0);
}

void Rank::receive(fi_addr_t from, std::uint64_t tag, std::string& room, std::uint64_t ignore) const {
  REQUIRE(fi_trecv(endpoint.get(), room.data(), room.size(), nullptr, from, tag, ignore, &room) == 0);
}

Job::Job(std::size_t size, std::uint64_t queue_flags) : ranks_(size) {
  const Owned<fi_info> offer = offer_for(*usual_hints());
  REQUIRE_MESSAGE(offer, "FI_PROVIDER_PATH must lead to libheddle-fi.so");
  fi_av_attr table{.type = FI_AV_TABLE};
  fi_cq_attr queue{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC};
  fi_cntr_attr counter{.wait_obj = FI_WAIT_UNSPEC};
  fabric_ = opened<fid_fabric>(fi_fabric, offer->fabric_attr);
  domain_ = opened<fid_domain>(fi_domain, fabric_.get(), offer.get());
  addresses_ = opened<fid_av>(fi_av_open, domain_.get(), &table);
  for (Rank& rank : ranks_) {
    rank.queue = opened<fid_cq>(fi_cq_open, domain_.get(), &queue);
    rank.sent = opened<fid_cntr>(fi_cntr_open, domain_.get(), &counter);
    rank.received = opened<fid_cntr>(fi_cntr_open, domain_.get(), &counter);
    rank.endpoint = opened<fid_ep>(fi_endpoint, domain_.get(), offer.get());
    REQUIRE(fi_ep_bind(rank.endpoint.get(), &addresses_->fid, 0) == 0);
    REQUIRE(fi_ep_bind(rank.endpoint.get(), &rank.queue->fid, FI_SEND | FI_RECV | queue_flags) == 0);
    REQUIRE(fi_ep_bind(rank.endpoint.get(), &rank.sent->fid, FI_SEND) == 0);
    REQUIRE(fi_ep_bind(rank.endpoint.get(), &rank.received->fid, FI_RECV) == 0);
    REQUIRE(fi_enable(rank.endpoint.get()) == 0);
    insert(rank.address());
  }
}

fi_addr_t Job::insert(const Address& address) {
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  REQUIRE(fi_av_insert(addresses_.get(), address.data(), 1, &index, 0, nullptr) == 1);
  return index;
}

void Job::until(const std::function<bool()>& is_done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience_ms);
  for (std::size_t turn = 1; !is_done(); ++turn) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("what was waited for did not happen");
    for (Rank& rank : ranks_) rank.poll();
    if (turn % 64 == 0) std::this_thread::yield();
  }
}

Completion Job::next(std::size_t rank) {
  std::deque<Completion>& seen = ranks_.at(rank).seen;
  until([&] { return !seen.empty(); });
  const Completion entry = seen.front();
  seen.pop_front();
  return entry;
}

void Job::retry(const std::function<ssize_t()>& call) {
  ssize_t result = 0;
  until([&] { return (result = call()) != -FI_EAGAIN; });
  REQUIRE(result == 0);
}

void Job::pass_marker(std::size_t from, std::size_t to) {
  constexpr std::uint64_t tag = 0xffffffff;
  fi_context marker{};
  const fi_msg_tagged receive{.addr = from, .tag = tag, .context = &marker};
  REQUIRE(fi_trecvmsg(endpoint(to), &receive, FI_COMPLETION) == 0);
  retry([&] { return fi_tinject(endpoint(from), nullptr, 0, to, tag); });
  const Completion entry = next(to);
  REQUIRE(entry.op_context == &marker);
  REQUIRE(entry.err == 0);
}

}  // namespace heddle::test
