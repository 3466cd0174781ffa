// The decoder, on stores that this CPU or compiler may never produce. The bytes are the GNU assembler's.
#include "preload/store.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

using softnic::decode_store;
using softnic::Store;
using Code = std::vector<uint8_t>;

TEST_CASE("stores of 4 to 64 bytes are decoded") {
  using enum Store::Source;
  struct Case {
    std::string text;
    Code code;
    size_t size;
    Store::Source source;
    unsigned number;
    size_t offset = 0;
  };
  const std::vector<Case> cases{
      {"mov %rax,(%rdi)", {0x48, 0x89, 0x07}, 8, integer, 0},
      {"mov %r9,0x38(%r12)", {0x4d, 0x89, 0x4c, 0x24, 0x38}, 8, integer, 9},
      {"mov %ecx,(%rdx)", {0x89, 0x0a}, 4, integer, 1},
      {"movq $-2,0x800(%rax,%rbx,8)",
       {0x48, 0xc7, 0x84, 0xd8, 0x00, 0x08, 0x00, 0x00, 0xfe, 0xff, 0xff, 0xff},
       8,
       constant,
       0},
      {"movbe %rsi,0x0(%r13)", {0x49, 0x0f, 0x38, 0xf1, 0x75, 0x00}, 8, swapped_integer, 6},
      {"movnti %rdx,0x8(%rax)", {0x48, 0x0f, 0xc3, 0x50, 0x08}, 8, integer, 2},
      {"movaps %xmm1,(%rax)", {0x0f, 0x29, 0x08}, 16, vector, 1},
      {"movdqu %xmm12,0x10(%rax)", {0xf3, 0x44, 0x0f, 0x7f, 0x60, 0x10}, 16, vector, 12},
      {"movq %xmm3,(%rax)", {0x66, 0x0f, 0xd6, 0x18}, 8, vector, 3},
      {"movhps %xmm3,0x8(%rax)", {0x0f, 0x17, 0x58, 0x08}, 8, vector, 3, 8},
      {"pextrq $0x1,%xmm2,(%rax)", {0x66, 0x48, 0x0f, 0x3a, 0x16, 0x10, 0x01}, 8, vector, 2, 8},
      {"vmovdqa %ymm9,0x20(%rax)", {0xc5, 0x7d, 0x7f, 0x48, 0x20}, 32, vector, 9},
      {"vmovntdq %ymm0,(%r8)", {0xc4, 0xc1, 0x7d, 0xe7, 0x00}, 32, vector, 0},
      {"vextracti128 $0x1,%ymm4,0x10(%rax)", {0xc4, 0xe3, 0x7d, 0x39, 0x60, 0x10, 0x01}, 16, vector, 4, 16},
      {"vmovdqa64 %zmm2,0x40(%rax)", {0x62, 0xf1, 0xfd, 0x48, 0x7f, 0x50, 0x01}, 64, vector, 2},
      {"vmovups %zmm27,(%r10)", {0x62, 0x41, 0x7c, 0x48, 0x11, 0x1a}, 64, vector, 27},
      {"vmovdqu64 %ymm17,(%rax)", {0x62, 0xe1, 0xfe, 0x28, 0x7f, 0x08}, 32, vector, 17},
  };
  for (const Case& expected : cases) {
    CAPTURE(expected.text);
    const Store store = decode_store(expected.code.data()).value();
    CHECK(store.length == expected.code.size());
    CHECK(store.size == expected.size);
    CHECK(store.source == expected.source);
    CHECK(store.number == expected.number);
    CHECK(store.offset == expected.offset);
  }
}

TEST_CASE("movdir64b names its source in memory") {
  const Code code{0x66, 0x41, 0x0f, 0x38, 0xf8, 0x7c, 0x49, 0x40};  // movdir64b 0x40(%r9,%rcx,2),%rdi
  const Store store = decode_store(code.data()).value();
  CHECK(store.length == code.size());
  CHECK(store.size == 64);
  CHECK(store.source == Store::Source::memory);
  CHECK(store.address.base.value() == 9);
  CHECK(store.address.index.value() == 1);
  CHECK(store.address.scale == 2);
  CHECK(store.address.displacement == 0x40);
}

TEST_CASE("loads, and narrow, string and masked stores, are refused") {
  const std::vector<Code> refused{
      {0x48, 0x8b, 0x07},                    // mov (%rdi),%rax
      {0xf3, 0xa4},                          // rep movsb %ds:(%rsi),%es:(%rdi)
      {0x66, 0x89, 0x07},                    // mov %ax,(%rdi)
      {0xf3, 0x0f, 0x7e, 0x00},              // movq (%rax),%xmm0
      {0x62, 0xf1, 0xfd, 0x49, 0x7f, 0x10},  // vmovdqa64 %zmm2,(%rax){%k1}
  };
  for (const Code& code : refused) CHECK_FALSE(decode_store(code.data()).has_value());
}
