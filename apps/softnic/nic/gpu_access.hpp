#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

namespace softnic {

/// How a card reaches a GPU's memory.
enum class GpuAccess {
  dmabuf,
  peer_memory,  ///< By address. Its driver knows no dmabufs.
  both,
  refused,  ///< Its driver knows dmabufs, but none can be attached.
  blocked,  ///< It attaches them, but the PCI path is closed: writes vanish, and reads fail.
  none,
};

/// Throws std::invalid_argument, with a text that follows the name of the option or key.
inline GpuAccess parse_gpu_access(std::string_view text) {
  constexpr std::array<std::string_view, 6> names{"dmabuf", "peer_memory", "both", "refused", "blocked", "none"};
  const auto* found = std::ranges::find(names, text);
  if (found != names.end()) return static_cast<GpuAccess>(found - names.begin());
  throw std::invalid_argument("takes dmabuf, peer_memory, both, refused, blocked or none, not '" + std::string{text} +
                              "'");
}

inline bool has_peer_memory(GpuAccess access) { return access == GpuAccess::peer_memory || access == GpuAccess::both; }
inline bool knows_dmabufs(GpuAccess access) { return access != GpuAccess::peer_memory && access != GpuAccess::none; }

}  // namespace softnic
