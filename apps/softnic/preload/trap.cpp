#include "preload/trap.hpp"

#include <pthread.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <cerrno>
#include <cstring>

#include "preload/next.hpp"
#include "preload/registers.hpp"
#include "preload/store.hpp"

namespace softnic {
namespace {

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction{"sigaction"};
constinit std::atomic<bool> installed{false};
struct sigaction program_action;

#ifdef __x86_64__

using Value = std::array<std::byte, 64>;

// The parts of the XSAVE area in a signal frame that hold vector registers.
constexpr unsigned ymm_upper_halves = 2;
constexpr unsigned zmm_upper_halves = 6;
constexpr unsigned zmm_16_to_31 = 7;
std::array<unsigned, 8> xsave_offsets;

void locate_vector_registers() {
  for (const unsigned part : {ymm_upper_halves, zmm_upper_halves, zmm_16_to_31}) {
    unsigned unused = 0;
    __get_cpuid_count(0xd, part, &unused, &xsave_offsets[part], &unused, &unused);
  }
}

uint64_t integer_register(const mcontext_t& machine, unsigned number) {
  constexpr std::array order{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                             REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  return static_cast<uint64_t>(machine.gregs[order[number]]);
}

/// Its first `size` bytes, at least.
Value vector_register(const mcontext_t& machine, unsigned number, size_t size) {
  const auto* area = reinterpret_cast<const std::byte*>(machine.fpregs);
  Value value{};
  const auto copy = [&](unsigned part, size_t index, size_t at, size_t count) {
    uint64_t saved_parts = 0;  // One that is all zero is not saved.
    std::memcpy(&saved_parts, area + sizeof *machine.fpregs, sizeof saved_parts);
    if (saved_parts >> part & 1) std::memcpy(&value[at], area + xsave_offsets[part] + index * count, count);
  };
  if (number >= 16) {
    copy(zmm_16_to_31, number - 16, 0, 64);
    return value;
  }
  std::memcpy(value.data(), &machine.fpregs->_xmm[number], 16);
  if (size > 16) copy(ymm_upper_halves, number, 16, 16);
  if (size > 32) copy(zmm_upper_halves, number, 32, 32);
  return value;
}

const void* source_address(const mcontext_t& machine, const Store& store) {
  const Store::Address& address = store.address;
  auto sum = static_cast<uint64_t>(address.displacement);
  if (address.from_next_instruction) sum += static_cast<uint64_t>(machine.gregs[REG_RIP]) + store.length;
  if (address.base) sum += integer_register(machine, *address.base);
  if (address.index) sum += integer_register(machine, *address.index) * address.scale;
  return reinterpret_cast<const void*>(sum);
}

Value stored_value(const mcontext_t& machine, const Store& store) {
  Value value{};
  auto word = static_cast<uint64_t>(store.constant);
  switch (store.source) {
    case Store::Source::vector: return vector_register(machine, store.number, store.offset + store.size);
    case Store::Source::memory: std::memcpy(value.data(), source_address(machine, store), store.size); return value;
    case Store::Source::integer: word = integer_register(machine, store.number); break;
    case Store::Source::swapped_integer: word = __builtin_bswap64(integer_register(machine, store.number)); break;
    case Store::Source::constant: break;
  }
  std::memcpy(value.data(), &word, sizeof word);
  return value;
}

bool carry_out_store(Page& page, uintptr_t address, mcontext_t& machine) {
  const auto* code = reinterpret_cast<const uint8_t*>(machine.gregs[REG_RIP]);
  const auto store = decode_store(code);
  if (!store) {
    report_unknown_access(page, code);
    return false;
  }
  const Value value = stored_value(machine, *store);
  store_to_page(page, address, std::span{value}.subspan(store->offset, store->size));
  machine.gregs[REG_RIP] += static_cast<greg_t>(store->length);
  return true;
}

#else

void locate_vector_registers() {}
bool carry_out_store(Page&, uintptr_t, mcontext_t&) { return false; }

#endif

/// Does what the kernel would have done with the program's action.
void pass_on(int number, siginfo_t* info, void* context) {
  const struct sigaction action = program_action;
  const bool is_fault = info->si_code > 0;
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    const struct sigaction fatal{};
    next_sigaction(number, &fatal, nullptr);
    if (!is_fault) raise(number);  // A fault comes again by itself.
    return;
  }
  if (action.sa_flags & SA_RESETHAND) program_action = {};
  pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
  if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
}

void on_fault(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  Page* page = info->si_code == SEGV_ACCERR ? find_page(address) : nullptr;
  const bool done = page && carry_out_store(*page, address, static_cast<ucontext_t*>(context)->uc_mcontext);
  errno = saved_errno;
  if (!done) pass_on(number, info, context);
}

}  // namespace

void install_trap() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    locate_vector_registers();
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    // The alternate stack lets the program's handler see a stack overflow. SIGSEGV stays unblocked, so that doorbells
    // still work after that handler has left by longjmp.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    next_sigaction(SIGSEGV, &action, &program_action);
    installed = true;
  });
}

int change_action(int number, const struct sigaction* action, struct sigaction* old) {
  if (number != SIGSEGV || !installed) return next_sigaction(number, action, old);
  const struct sigaction previous = program_action;
  if (action) program_action = *action;
  if (old) *old = previous;
  return 0;
}

}  // namespace softnic
