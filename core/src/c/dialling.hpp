// The options of listening and dialling, which connections, peers and calls share. Each throws for bad ones.
#pragma once

#include <string>

#include "c/boundary.hpp"

namespace heddle::c {

ListenOptions listen_options_of(const heddle_listen_options* options);
PeerOptions peer_options_of(const heddle_peer_options* options);
std::string need_greeting(const void* greeting, std::size_t length);
std::string need_secret(const void* secret, std::size_t length);

}  // namespace heddle::c
