// The SIGSEGV handler behind trapped UAR pages. Once it is installed, the program's own action for that signal is only
// recorded, and gets every fault that is not a doorbell.
#pragma once

#include <csignal>

namespace softnic {

/// May be called any number of times.
void install_trap();

/// sigaction, as the program sees it.
int change_action(int number, const struct sigaction* action, struct sigaction* old);

}  // namespace softnic
