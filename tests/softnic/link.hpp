#pragma once

#include <fstream>
#include <string>

#include "rig.hpp"

namespace rig {

inline ibv_port_attr port_of(const Device& device) {
  ibv_port_attr port{};
  require(ibv_query_port(device.context.get(), 1, &port) == 0, "ibv_query_port");
  return port;
}

/// The first line of one of the port's files in sysfs.
inline std::string port_file(const Device& device, const std::string& name) {
  std::ifstream file{std::string{device.context->device->ibdev_path} + "/ports/1/" + name};
  std::string line;
  std::getline(file, line);
  return line;
}

/// Two connected QPs, on one device or two.
struct Link {
  Link(const Device& source_device, const Device& target_device, uint8_t timeout = Path{}.timeout)
      : source(source_device), target(target_device), from(source.make_qp()), to(target.make_qp()) {
    connect(from, to->qp_num, {.lid = port_of(target).lid, .timeout = timeout});
    connect(to, from->qp_num, {.lid = port_of(source).lid});
  }

  /// Between the start of the source's buffer and offset 1024 of the target's.
  void start(ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) const {
    post(from, target.request(opcode, 1024), source.piece(0, 8));
  }

  ibv_wc_status run(ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) const {
    start(opcode);
    return source.completion().status;
  }

  const Device& source;
  const Device& target;
  Qp from;
  Qp to;
};

}  // namespace rig
