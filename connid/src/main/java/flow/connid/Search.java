package flow.connid;

import com.google.gson.JsonObject;
import java.util.Objects;
import org.identityconnectors.framework.common.objects.Attribute;
import org.identityconnectors.framework.common.objects.AttributeUtil;
import org.identityconnectors.framework.common.objects.ConnectorObject;
import org.identityconnectors.framework.common.objects.Name;
import org.identityconnectors.framework.common.objects.OperationOptions;
import org.identityconnectors.framework.common.objects.ResultsHandler;
import org.identityconnectors.framework.common.objects.SearchResult;
import org.identityconnectors.framework.common.objects.Uid;
import org.identityconnectors.framework.common.objects.filter.EqualsFilter;
import org.identityconnectors.framework.common.objects.filter.Filter;

/**
 * One search among the identities that exist now.
 *
 * <p>ConnId's filters test objects themselves, so every kind of them works. Pages are therefore
 * counted here, after the filter. A cookie is a UID, and stays good in any process.
 */
final class Search {
  private final Filter filter;
  private final ResultsHandler handler;
  private int toSkip;
  private long room;
  private String cookie;
  private boolean hasMore;

  Search(Filter filter, ResultsHandler handler, OperationOptions options) {
    this.filter = filter;
    this.handler = handler;
    cookie = options.getPagedResultsCookie();
    // ConnId counts from 1, and takes 0 for "not set".
    int offset = Objects.requireNonNullElse(options.getPagedResultsOffset(), 0);
    int size = Objects.requireNonNullElse(options.getPageSize(), 0);
    toSkip = cookie == null ? Math.max(offset - 1, 0) : 0;
    room = size > 0 ? size : Long.MAX_VALUE;
  }

  SearchResult run(Server server, Mapping mapping) {
    JsonObject request = Server.request("list");
    request.addProperty("after", cookie);
    request.add("equal", identifiers());
    server.ask(request, item -> offer(mapping.object(item)));
    return new SearchResult(hasMore ? cookie : null, -1);
  }

  /** A search for one UID or name should not bring every object over. */
  private JsonObject identifiers() {
    JsonObject equal = new JsonObject();
    if (filter instanceof EqualsFilter) {
      Attribute wanted = ((EqualsFilter) filter).getAttribute();
      if (wanted.is(Uid.NAME) || wanted.is(Name.NAME)) {
        String name = wanted.is(Uid.NAME) ? Uid.NAME : Name.NAME;
        equal.addProperty(name, AttributeUtil.getStringValue(wanted));
      }
    }
    return equal;
  }

  private boolean offer(ConnectorObject object) {
    if (filter != null && !filter.accept(object)) {
      return true;
    }
    if (toSkip > 0) {
      toSkip--;
      return true;
    }
    hasMore = room-- == 0;
    if (hasMore) {
      return false;
    }
    cookie = object.getUid().getUidValue();
    return handler.handle(object);
  }
}
