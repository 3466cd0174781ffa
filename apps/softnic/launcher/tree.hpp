#pragma once

#include <filesystem>

#include "launcher/gpus.hpp"
#include "nic/device.hpp"

namespace softnic {

/// The run's private directory, which holds the sysfs tree and the socket. It is removed with this object.
class Tree {
 public:
  Tree();
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  void add_device(const DeviceAttributes& device, size_t index) const;
  void add_gpu(const GpuAttributes& gpu) const;
  void show_port_state(const Device& device) const;
  void show_addresses(const Device& device) const;
  void show_drops(const Device& device) const;
  void show_traffic(const Device& device) const;

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path sysfs() const { return root_ / "sys"; }
  std::filesystem::path socket() const { return root_ / "fabric"; }

 private:
  void replace(const std::filesystem::path& file, std::string_view text) const;
  std::filesystem::path port_of(const Device& device) const;

  std::filesystem::path root_;
};

/// LD_PRELOAD has no way to quote its separators.
inline bool can_be_preloaded(const std::string& path) { return path.find_first_of(" :") == std::string::npos; }

}  // namespace softnic
