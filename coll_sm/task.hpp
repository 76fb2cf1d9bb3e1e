// An algorithm as steps that can be resumed: a coroutine whose first parameter is its Operation.
#pragma once

#include <coroutine>

#include "coll_sm/scratch.hpp"

namespace sm_ll::coll {

// It runs at once, up to its first wait.
class [[nodiscard]] Task {
 public:
  struct promise_type {
    struct AnyArgument {
      AnyArgument() = default;
      template <class T>
      AnyArgument(const T& /*argument*/) {}
    };
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> own) const noexcept {
        const std::coroutine_handle<> caller = own.promise().caller;
        return caller ? caller : std::noop_coroutine();
      }
    };

    static void* operator new(size_t bytes, Scratch& scratch, AnyArgument = {}, AnyArgument = {},
                              AnyArgument = {}, AnyArgument = {}, AnyArgument = {}) {
      return scratch.take(bytes).release();
    }
    static void operator delete(void* frame) { Scratch::give_back(frame); }

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    ResumeCaller final_suspend() const noexcept { return {}; }
    void return_void() const {}
    // Only a lack of memory throws, and the other ranks could not go on without this one.
    [[noreturn]] void unhandled_exception() const;

    std::coroutine_handle<> caller;
  };

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const { return !handle_ || handle_.done(); }
  void await_suspend(std::coroutine_handle<> caller) const { handle_.promise().caller = caller; }
  void await_resume() const {}

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

}  // namespace sm_ll::coll
