// Decodes the x86-64 instructions that can ring a doorbell. Carrying one out in the fault handler, rather than
// single-stepping it, means that its page is never open to another thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace softnic {

/// A register's number is the one in the instruction set: rax 0, rcx 1, and so on.
struct Store {
  enum class Source { integer, swapped_integer, vector, constant, memory };
  struct Address {
    std::optional<unsigned> base;
    std::optional<unsigned> index;
    unsigned scale = 1;
    int64_t displacement = 0;
    bool from_next_instruction = false;
  };

  size_t length = 0;  ///< Of the instruction.
  size_t size = 0;    ///< Of what it stores.
  Source source = Source::integer;
  unsigned number = 0;  ///< Of the source register.
  size_t offset = 0;    ///< Within a vector register.
  int64_t constant = 0;
  Address address;  ///< Of the source, for MOVDIR64B.
};

/// Empty for a load, a masked or string store, and anything else.
std::optional<Store> decode_store(const uint8_t* code);

}  // namespace softnic
