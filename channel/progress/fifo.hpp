// A private queue that allocates nothing: the link lives in the element.
#pragma once

namespace sm_ll {

template <class Element>
class Fifo {
 public:
  class Hook {
    friend Fifo;
    Element* next_ = nullptr;
  };

  bool empty() const { return first_ == nullptr; }
  Element& front() const { return *first_; }

  void push(Element& element) {
    next(element) = nullptr;
    (empty() ? first_ : next(*last_)) = &element;
    last_ = &element;
  }

  Element& pop() {
    Element& element = *first_;
    first_ = next(element);
    return element;
  }

 private:
  static Element*& next(Hook& hook) { return hook.next_; }

  Element* first_ = nullptr;
  Element* last_ = nullptr;
};

}  // namespace sm_ll
