#include "heddle/memory.hpp"

#include "context/memory_owner.hpp"

namespace heddle {

using detail::MemoryOwner;

Memory::Memory() noexcept = default;
Memory::Memory(std::unique_ptr<MemoryOwner> owner) noexcept : owner_(std::move(owner)) {}
Memory::Memory(Memory&& other) noexcept = default;
Memory& Memory::operator=(Memory&& other) noexcept = default;
Memory::~Memory() = default;

MutableBytes Memory::bytes() const noexcept { return owner_ ? owner_->bytes() : MutableBytes{}; }

}  // namespace heddle
