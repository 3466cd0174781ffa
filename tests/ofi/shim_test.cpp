// Shows that the shim can fail: each case breaks one rule, calling libfabric directly in a process of its own.
#include <doctest/doctest.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

namespace {

constexpr uint64_t every_right = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

void must(ssize_t result) {
  if (result < 0) ::_exit(2);
}

// An endpoint that is its own peer. Nothing is closed, since the process ends.
struct Fabric {
  Fabric() {
    must(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, nullptr, &info));
    must(fi_fabric(info->fabric_attr, &fabric, nullptr));
    must(fi_domain(fabric, info, &domain, nullptr));
    fi_cq_attr queue_attributes{.size = 100, .format = FI_CQ_FORMAT_MSG};
    must(fi_cq_open(domain, &queue_attributes, &queue, nullptr));
    must(fi_endpoint(domain, info, &endpoint, nullptr));
    must(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    if (info->ep_attr->type == FI_EP_RDM) address_self();
    region = enrol((info->domain_attr->mr_mode & FI_MR_PROV_KEY) != 0 ? 0 : 1);
    if ((info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
      must(fi_mr_bind(region, &endpoint->fid, 0));
      must(fi_mr_enable(region));
    }
    if ((info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0) base = reinterpret_cast<uintptr_t>(bytes.data());
  }

  void address_self() {
    fi_av_attr attributes{};
    must(fi_av_open(domain, &attributes, &addresses, nullptr));
    must(fi_ep_bind(endpoint, &addresses->fid, 0));
    must(fi_enable(endpoint));
    std::array<char, 64> name{};
    size_t length = name.size();
    must(fi_getname(&endpoint->fid, name.data(), &length));
    must(fi_av_insert(addresses, name.data(), 1, &self, 0, nullptr));
  }

  fid_mr* enrol(uint64_t key, uint64_t rights = every_right) {
    fid_mr* made = nullptr;
    must(fi_mr_reg(domain, bytes.data(), bytes.size(), rights, 0, key, 0, &made, nullptr));
    return made;
  }

  void receive(size_t length, fid_mr* local, size_t context) {
    fi_recv(endpoint, bytes.data(), length, local != nullptr ? fi_mr_desc(local) : nullptr, FI_ADDR_UNSPEC,
            &contexts.at(context));
  }

  void write(uint64_t address, uint64_t flags, size_t length = 8) {
    void* descriptor = fi_mr_desc(region);
    const iovec local{bytes.data(), length};
    const fi_rma_iov remote{address, length, fi_mr_key(region)};
    const fi_msg_rma message{&local, &descriptor, 1, self, &remote, 1, &contexts.back(), 0};
    must(fi_writemsg(endpoint, &message, flags));
  }

  void send() { fi_send(endpoint, bytes.data(), 8, fi_mr_desc(region), self, &contexts.at(1)); }

  void poll_until_a_completion() const {
    fi_cq_msg_entry entry{};
    while (fi_cq_read(queue, &entry, 1) == -FI_EAGAIN) continue;
  }

  fi_info* info = nullptr;
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* queue = nullptr;
  fid_av* addresses = nullptr;
  fid_ep* endpoint = nullptr;
  fid_mr* region = nullptr;
  fi_addr_t self = FI_ADDR_UNSPEC;
  uint64_t base = 0;
  std::string bytes = std::string(size_t{2} << 20, 'x');
  std::array<fi_context2, 200> contexts{};
};

struct Outcome {
  int status;
  std::string complaint;
};

Outcome run(const char* profile, void (*action)(Fabric&)) {
  std::array<int, 2> pipe{};
  REQUIRE(::pipe(pipe.data()) == 0);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    ::dup2(pipe[1], STDERR_FILENO);
    ::setenv("FABRIC_SHIM", profile, 1);
    Fabric fabric;
    action(fabric);
    ::_exit(0);
  }
  ::close(pipe[1]);
  int status = 0;
  ::waitpid(child, &status, 0);
  std::array<char, 1024> text{};
  const ssize_t length = ::read(pipe[0], text.data(), text.size());
  ::close(pipe[0]);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, {text.data(), length > 0 ? static_cast<size_t>(length) : 0}};
}

struct Offence {
  const char* profile;
  const char* complaint;
  void (*action)(Fabric&);
};

const Offence offences[] = {
    {"efa", "has no descriptor", [](Fabric& f) { f.receive(8, nullptr, 0); }},
    {"verbs", "has no descriptor", [](Fabric& f) { f.receive(8, nullptr, 0); }},
    {"verbs", "outside its descriptor", [](Fabric& f) { f.receive(f.bytes.size() + 1, f.region, 0); }},
    {"efa", "lacks the right", [](Fabric& f) { f.receive(8, f.enrol(0, FI_SEND), 0); }},
    {"cxi", "before it was bound", [](Fabric& f) { fi_mr_enable(f.enrol(0)); }},
    {"cxi", "unbound or not enabled",
     [](Fabric& f) {
       fi_mr_bind(f.enrol(0), &f.endpoint->fid, 0);
       f.poll_until_a_completion();
     }},
    {"cxi", "before its region was enabled",
     [](Fabric& f) {
       f.region = f.enrol(0);
       f.write(0, FI_DELIVERY_COMPLETE);
     }},
    {"cxi", "while a region was bound", [](Fabric& f) { fi_close(&f.endpoint->fid); }},
    {"opx", "wider than mr_key_size", [](Fabric& f) { f.enrol(uint64_t{1} << 32); }},
    {"efa", "the caller chose a key", [](Fabric& f) { f.enrol(7); }},
    {"psm3", "still in use",
     [](Fabric& f) {
       f.receive(8, nullptr, 0);
       f.receive(8, nullptr, 0);
     }},
    {"efa", "changed while it was in use",
     [](Fabric& f) {
       f.write(f.base, FI_DELIVERY_COMPLETE);
       f.contexts.back().internal[7] = nullptr;
       f.poll_until_a_completion();
     }},
    {"verbs", "an offset was given", [](Fabric& f) { f.write(0, 0); }},
    {"psm3", "an address was given", [](Fabric& f) { f.write(reinterpret_cast<uintptr_t>(f.bytes.data()), 0); }},
    {"cxi", "may overtake a write",
     [](Fabric& f) {
       f.write(f.base, FI_COMPLETION);
       f.poll_until_a_completion();
       f.send();
     }},
    {"efa", "larger than max_msg_size", [](Fabric& f) { f.write(f.base, FI_DELIVERY_COMPLETE, 8929); }},
    {"verbs", "past its size",
     [](Fabric& f) {
       for (size_t i = 0; i <= f.info->rx_attr->size; ++i) f.receive(8, f.region, i);
     }},
    {"cxi", "could overflow",
     [](Fabric& f) {
       for (size_t i = 0; i < 120; ++i) f.receive(8, nullptr, i);
     }},
    {"psm3", "while work for it was out",
     [](Fabric& f) {
       f.write(f.base, FI_DELIVERY_COMPLETE);
       fi_av_remove(f.addresses, &f.self, 1, 0);
     }},
    {"efa", "efa aborts",
     [](Fabric& f) {
       f.region->key ^= 1;
       f.write(f.base, FI_DELIVERY_COMPLETE);
     }},
    {"efa", "would wait for ever",
     [](Fabric& f) {
       ::setenv("FABRIC_SHIM_VERSION", "2.4", 1);
       f.write(f.base, FI_DELIVERY_COMPLETE);
       fi_close(&f.endpoint->fid);
     }},
    {"psm3", "psm3 aborts",
     [](Fabric& f) {
       const std::array<char, 64> nobody{};
       fi_av_insert(f.addresses, nobody.data(), 1, &f.self, 0, nullptr);
     }},
    {"psm3", "does not model", [](Fabric& f) { fi_inject(f.endpoint, "", 1, f.self); }},
};

}  // namespace

TEST_CASE("the shim lets a caller that obeys through") {
  for (const char* profile : {"efa", "cxi", "psm3"}) {
    const Outcome outcome = run(profile, [](Fabric& f) {
      f.bytes[0] = '!';
      f.write(f.base + 100, FI_COMPLETION | FI_DELIVERY_COMPLETE);
      f.poll_until_a_completion();
      f.send();
      if (f.bytes[100] != '!') ::_exit(3);
    });
    CHECK_MESSAGE(outcome.status == 0, std::string{profile}, ": ", outcome.complaint);
  }
}

TEST_CASE("the shim ends a caller that disobeys, and says why") {
  for (const Offence& offence : offences) {
    const Outcome outcome = run(offence.profile, offence.action);
    CHECK(outcome.status == 99);
    CHECK(outcome.complaint.c_str() == doctest::Contains(offence.complaint));
  }
}
