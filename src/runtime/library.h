// Shared libraries that are loaded on first use, so that one package serves machines with and without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "support/error.h"

namespace tilery::runtime {

// Converts to a pointer to the function of this name.
class Symbol {
 public:
  Symbol(void* library, const char* name) : address_(dlsym(library, name)) {
    if (!address_) {
      throw UserError(ErrorKind::RuntimeError,
                      std::string("the device's library is too old: it lacks ") + name + ". Install a newer one.");
    }
  }

  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address_);
  }

 private:
  void* address_;
};

}  // namespace tilery::runtime
