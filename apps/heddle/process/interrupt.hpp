/// Ctrl-C and SIGTERM, for a command that has results to print first.
#pragma once

namespace heddle::app {

/// What a signal does to a read or write that waits.
enum class BlockedCalls { go_on, fail };

/// From now on the first such signal is only noted. A second, a moment later, ends the process.
void catch_interrupt(BlockedCalls calls = BlockedCalls::go_on);

bool is_interrupted() noexcept;

/// Readable once that is so. -1 before `catch_interrupt`.
int interrupt_descriptor() noexcept;

/// Ends the process by the signal that was noted, so that a script which runs it stops too.
[[noreturn]] void end_as_interrupted();

}  // namespace heddle::app
