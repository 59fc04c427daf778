#include "core/base/heap.h"

#include <stdbool.h>
#include <stddef.h>

static bool sooner(const struct heap_node *a, const struct heap_node *b)
{
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->order < b->order;
}

/* Joins two trees. The sibling and `before` of a root mean nothing. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    struct heap_node *root = sooner(a, b) ? a : b;
    struct heap_node *child = root == a ? b : a;
    child->before = root;
    child->sibling = root->child;
    if (root->child)
        root->child->before = child;
    root->child = child;
    return root;
}

/* Joins a row of siblings: in pairs from the left, and then the pairs from the right. */
static struct heap_node *meld_row(struct heap_node *row)
{
    struct heap_node *pairs = NULL;
    while (row) {
        struct heap_node *second = row->sibling;
        struct heap_node *others = second ? second->sibling : NULL;
        struct heap_node *pair = meld(row, second);
        pair->sibling = pairs;
        pairs = pair;
        row = others;
    }
    struct heap_node *root = NULL;
    while (pairs) {
        struct heap_node *others = pairs->sibling;
        root = meld(root, pairs);
        pairs = others;
    }
    return root;
}

void tl__heap_insert(struct heap *heap, struct heap_node *node)
{
    node->child = NULL;
    heap->first = meld(heap->first, node);
}

void tl__heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node == heap->first) {
        heap->first = meld_row(node->child);
        return;
    }
    if (node->before->child == node)
        node->before->child = node->sibling;
    else
        node->before->sibling = node->sibling;
    if (node->sibling)
        node->sibling->before = node->before;
    heap->first = meld(heap->first, meld_row(node->child));
}
