// Runs part of a test in a forked child, where libfabric has not started unless it had in the parent.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace rig {

// Ends the child as failed unless it holds.
#define EXPECT(...) ::rig::expect((__VA_ARGS__), #__VA_ARGS__)
void expect(bool holds, const char* text);

using Variables = std::map<std::string, std::string>;

// Whether `body` came to its end, with these added to the environment. Otherwise the child has said why not.
bool passes_in_child(const Variables& variables, const std::function<void()>& body);

// As another library in the program would.
void start_libfabric_first();

}  // namespace rig
