package tracer

// link is a place in a circular list. Items embed their links, so that one can
// be on several lists and leave any of them at no cost. A link without an item heads a list.
type link[T any] struct {
	prev, next *link[T]
	item       *T
}

// front returns the list's first item, or nil.
func (head *link[T]) front() *T {
	if head.next == nil {
		return nil
	}
	return head.next.item
}

// append puts item last, by way of its link l.
func (head *link[T]) append(l *link[T], item *T) {
	if head.next == nil {
		head.prev, head.next = head, head
	}
	l.prev, l.next, l.item = head.prev, head, item
	l.prev.next, head.prev = l, l
}

// unlink takes l off its list, if it is on one.
func unlink[T any](l *link[T]) {
	if l.next != nil {
		l.prev.next, l.next.prev = l.next, l.prev
		l.prev, l.next = nil, nil
	}
}
