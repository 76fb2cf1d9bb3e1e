// Work for a later poll. The caller holds the node's lock.
#pragma once

#include <boost/intrusive/slist.hpp>
#include <utility>

namespace sm_ll {

// A private queue that allocates nothing: the link lives in the element.
using FifoHook =
    boost::intrusive::slist_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;
template <class Element>
using Fifo =
    boost::intrusive::slist<Element, boost::intrusive::member_hook<Element, FifoHook, &Element::fifo_hook>,
                            boost::intrusive::cache_last<true>, boost::intrusive::linear<true>,
                            boost::intrusive::constant_time_size<false>>;

template <class List>
auto& take_front(List& list) {
  auto& element = list.front();
  list.pop_front();
  return element;
}

// A later poll runs it once, with the lock held.
class ProgressCallback {
 public:
  FifoHook fifo_hook;

  // Returns how much it moved.
  virtual int run() = 0;

 protected:
  ~ProgressCallback() = default;

 private:
  friend class Callbacks;
  bool is_scheduled_ = false;
};

// A call into code that may call back. A later poll makes it once, without the lock.
class DeferredCallback {
 public:
  FifoHook fifo_hook;

  virtual void call() = 0;

 protected:
  ~DeferredCallback() = default;
};

class Callbacks {
 public:
  void schedule(ProgressCallback& callback) {
    if (!std::exchange(callback.is_scheduled_, true)) scheduled_.push_back(callback);
  }
  void defer(DeferredCallback& callback) { deferred_.push_back(callback); }
  bool has_callbacks() const { return !scheduled_.empty() || !deferred_.empty(); }

 protected:
  int run_scheduled() {
    int moved = 0;
    Fifo<ProgressCallback> due;
    for (due.swap(scheduled_); !due.empty();) {
      ProgressCallback& callback = take_front(due);
      callback.is_scheduled_ = false;
      moved += callback.run();
    }
    return moved;
  }

  Fifo<ProgressCallback> scheduled_;
  Fifo<DeferredCallback> deferred_;
};

}  // namespace sm_ll
